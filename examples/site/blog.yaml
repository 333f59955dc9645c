note: Add a blog, with its model, its pages and its first posts.
steps:
  - op: records.define_model
    args:
      collection: posts
      fields:
        title: {type: string, required: true}
        body: {type: string, required: true}
        status: {type: string, enum: [draft, published], default: draft}

  - op: site.write
    args:
      path: pages/index.html
      content: |
        <h1>Welcome</h1>
        <p><a href="blog/index.html">Read the blog</a></p>

  - op: site.write
    args:
      path: pages/blog/index.html
      content: |
        <h1>Blog</h1>
        <ul data-query="published-posts"></ul>

  - op: site.write
    args:
      path: pages/blog/post.html
      content: |
        <article data-collection="posts">
          <h1 data-field="title"></h1>
          <p data-field="body"></p>
        </article>

  - op: site.write
    args:
      path: queries/published-posts.graphql
      content: |
        query { posts(status: "published") { id title } }

  - op: records.create
    args:
      collection: posts
      id: hello
      value: {title: Hello, body: The blog is open., status: published}

  - op: records.create
    args:
      collection: posts
      id: plans
      value: {title: Plans, body: More to come.}
