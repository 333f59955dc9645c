# For @cyanheads/git-mcp-server.
#
# An undo restores branches, tags, HEAD and the index, and never writes a working file. So a call that
# would change one asks. A client may have set a working folder, which an undo's process lacks,
# so each step first learns where its repository is.
name: git
servers: ["@cyanheads/git-mcp-server"]
concurrency: 1

tools:
  git_add: {takes: {path: string=., paths: [string], update: boolean, all: boolean, force: boolean}}
  git_commit:
    takes:
      {path: string=., message: string, author: {name: string, email: string}, amend: boolean, allowEmpty: boolean, noVerify: boolean, filesToStage: [string]}
  git_reset: {takes: {path: string=., mode: soft|mixed=mixed, target: string=HEAD, paths: [string], confirmed: boolean}}
  git_checkout: {takes: {path: string=., target: string, createBranch: boolean, force: boolean, track: boolean}}
  git_branch:
    takes:
      path: string=.
      mode: list|show-current|create|delete|rename=list
      branchName: string
      newBranchName: string
      startPoint: string
      force: boolean
      all: boolean
      remote: boolean
      merged: boolean|string
      noMerged: boolean|string
      limit: number
    gives: {branches: [{name: string, commitHash: string}], currentBranch: string}
  git_tag:
    takes:
      {path: string=., mode: list|verify|create|delete=list, tagName: string, commit: string, message: string, annotated: boolean, force: boolean, limit: number}
    gives: {tags: [{name: string, commit: string}]}
  git_stash: {takes: {path: string=., mode: list=push, limit: number}}
  git_remote: {takes: {path: string=., mode: list|get-url=list, name: string, push: boolean}}
  git_worktree:
    takes: {path: string=., mode: list=list, verbose: boolean}
    gives: {worktrees: [{path: string, head: string, branch: string}]}
  git_set_working_dir: {takes: {path: string, validateGitRepo: boolean=true, initializeIfNotPresent: boolean}}
  git_clear_working_dir: {takes: {confirm: string}}
  git_status:
    takes: {path: string=., includeUntracked: boolean=true}
    gives: {stagedChanges: object, unstagedChanges: object, untrackedFiles: [string], conflictedFiles: [string]}
  git_diff:
    takes: {path: string=., staged: boolean, nameOnly: boolean, contextLines: number=3, autoExclude: boolean=true}
    gives: {diff: string}
  git_show: {takes: {path: string=., object: string, stat: boolean}}

x-parts:
  write: &write
    class: reversible
    timeout: 5m
    # All the working trees of a repository share its branches.
    resources: [{each: "before.tree == null ? [] : [before.tree.main]", name: repositories, path: item}]
  # For the modes of a tool that only look.
  look: &look
    class: compensable
    cannot_undo: Only listing is known to change nothing.
  # A read that fails is null, and the call then asks.
  lenient: &lenient {absent: reply.status == 422}
  branch: &branch
    <<: *lenient
    name: branch
    once: true
    call: {tool: git_branch, args: {path: "${{ args.?path }}", mode: show-current}}
    value: reply.body.structuredContent.?currentBranch.orValue('')
  # Of several working trees, the call's is the one that has its branch.
  tree: &tree
    <<: *lenient
    name: tree
    once: true
    when: before.branch != null
    call: {tool: git_worktree, args: {path: "${{ args.?path }}"}}
    value: >-
      [reply.body.structuredContent.worktrees].map(all, [all.filter(t, size(all) == 1 || t.?branch.orValue('-') in [before.branch, 'refs/heads/' + before.branch])]
      .map(own, size(own) == 1 ? {'path': own[0].path, 'main': all[0].path} : dyn(null))[0])[0]
  in_tree: &in_tree {<<: *lenient, when: before.tree != null}
  head: &head
    <<: *in_tree
    name: head
    call: {tool: git_worktree, args: {path: "${{ before.tree.path }}"}}
    value: >-
      reply.body.structuredContent.worktrees.filter(t, t.path == before.tree.path).map(t, {'commit': t.head, 'branch': t.?branch.orValue('')})[0]
  index: &index
    <<: *in_tree
    name: index
    call: {tool: git_diff, args: {path: "${{ before.tree.path }}", staged: true, autoExclude: false, contextLines: 0}}
    value: sha256(reply.body.structuredContent.diff)
  # The server's status leaves out a change of type and an intent to add, and garbles a rename. Its diffs show those.
  changed: &changed
    <<: *in_tree
    name: changed
    once: true
    each: "[true, false]"
    call: {tool: git_diff, args: {path: "${{ before.tree.path }}", staged: "${{ item }}", nameOnly: true, autoExclude: false}}
    value: reply.body.structuredContent.diff.split('\n').filter(file, file != '').sort()
  # The files that are staged already, if a further add cannot touch their entries. Otherwise null.
  staged: &staged
    <<: *lenient
    name: staged
    once: true
    when: before.changed != null
    call: {tool: git_status, args: {path: "${{ before.tree.path }}"}}
    value: >-
      [reply.body.structuredContent].map(s, size(s.conflictedFiles) == 0 &&
      [s.stagedChanges, s.unstagedChanges].map(c, ['added', 'modified', 'deleted'].map(kind, c[?kind].orValue([])).flatten().sort()) == before.changed &&
      before.changed[0].all(file, !file.startsWith('"') && !(file in before.changed[1])) && size(before.changed[0]) <= 500 &&
      s.stagedChanges.?deleted.orValue([]).all(file, !args.exists(key, key == 'force' && args[key]) &&
      !s.untrackedFiles.exists(other, (file + '/').startsWith(other) || other.startsWith(file)))
      ? before.changed[0] : dyn(null))[0]
  # A commit or a reset ends a merge, a cherry-pick or a revert that is under way.
  under_way: &under_way
    name: under_way
    once: true
    when: before.tree != null
    each: "['MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD']"
    call: {tool: git_show, args: {path: "${{ before.tree.path }}", object: "${{ item }}", stat: true}}
    found: reply.status == 422
    value: reply.status == 200
  # A variable such as GITHUB_SHA looks like a credential, so the commit that it names is struck from what is read.
  settled: &settled >-
    before.head != null && before.head.branch != '' && !before.head.commit.matches('^0*$') && before.index != null && !(true in before.under_way) &&
    !json.encode(before.head).contains('[struck by amends]')
  branches: &branches
    <<: *in_tree
    name: branches
    call: {tool: git_branch, args: {path: "${{ before.tree.path }}"}}
    value: >-
      reply.body.structuredContent.branches.filter(b, ['branchName', 'newBranchName', 'target'].exists(key, key in args && args[key] == b.name))
      .map(b, {'name': b.name, 'commit': b.commitHash})
  tags: &tags
    <<: *in_tree
    name: tags
    call: {tool: git_tag, args: {path: "${{ before.tree.path }}"}}
    # A tag is listed with its folder if a branch has its name.
    value: >-
      reply.body.structuredContent.tags.filter(t, t.name in [args.?tagName.orValue(''), 'tags/' + args.?tagName.orValue('')])
      .map(t, [t.commit, t.?message.orValue(''), t.?tagger.orValue(''), t.?timestamp.orValue(0)])
  move_head: &move_head
    op: move_head
    args: {path: "${{ before.tree.path }}", mode: soft, target: "${{ before.head.commit }}"}
  unstage: &unstage
    op: unstage
    args:
      path: ${{ before.tree.path }}
      paths: ${{ [':/'] + before.staged.map(file, ':(top,literal,exclude)' + file) }}
  example: &example
    compare: {op: git_branch, args: {path: ./}}

capabilities:
  git_stash: {<<: *look, failed: "reply.status == 422 && args.?mode.orValue('push') == 'list'", inverse: [{op: git_stash, when: has(args.mode), each: "[]"}]}
  git_remote: {<<: *look, failed: "reply.status == 422 && args.?mode.orValue('list') in ['list', 'get-url']", inverse: [{op: git_remote, each: "[]"}]}
  git_worktree: {<<: *look, failed: "reply.status == 422 && args.?mode.orValue('list') == 'list'", inverse: [{op: git_worktree, each: "[]"}]}

  # These change only what the client's own process remembers. The lock keeps them from coming between a step's reads and its call.
  git_set_working_dir:
    class: compensable
    cannot_undo: It may create a repository.
    resources: [repositories]
    failed: reply.status == 422 && !args.?initializeIfNotPresent.orValue(false)
    inverse: [{op: git_set_working_dir, when: "!args.?initializeIfNotPresent.orValue(false)", each: "[]", args: "${{ args }}"}]
  git_clear_working_dir:
    class: compensable
    resources: [repositories]
    inverse: [{op: git_clear_working_dir, each: "[]", args: "${{ args }}"}]

  git_add:
    <<: *write
    cannot_undo: >-
      The index could not be put back as it is: a staged file has changed again, or a rename, a conflict or an intent to add is in it.
      Or HEAD is not on a branch with a commit, or a merge is under way.
    reads: [*branch, *tree, *head, *index, *changed, *staged, *under_way]
    inverse:
      when: *settled
      calls: [{<<: *unstage, when: before.staged != null}]
    examples: [{args: {path: ./, all: true}, compare: {op: git_status, args: {path: ./}}}]

  git_commit:
    <<: *write
    cannot_undo: >-
      HEAD is not on a branch with a commit, a variable of the server's holds that commit's id, or a merge is under way. Or it stages files, and the index could not be put back as it is.
    reads: [*branch, *tree, *head, *index, {<<: *changed, when: "before.tree != null && size(args.?filesToStage.orValue([])) > 0"}, *staged, *under_way]
    inverse:
      when: *settled
      calls:
        - *move_head
        - {<<: *unstage, when: "size(args.?filesToStage.orValue([])) == 0 || before.staged != null", each: "before.staged == null ? [] : [1]"}
    examples: [{<<: *example, args: {path: ./, message: An example, allowEmpty: true}}]

  git_reset:
    <<: *write
    cannot_undo: Only a soft reset leaves the index and the files as they are, and only on a branch with no merge under way.
    reads: [*branch, *tree, *head, *index, *under_way]
    inverse:
      when: *settled
      calls: [{<<: *move_head, when: "args.?mode.orValue('mixed') == 'soft' && size(args.?paths.orValue([])) == 0"}]
    examples:
      - <<: *example
        args: {path: ./, mode: soft, target: HEAD~1}
        setup: [{op: git_commit, args: {path: ./, message: An example, allowEmpty: true}}]

  git_checkout:
    <<: *write
    cannot_undo: It goes to another commit, which rewrites files and may replace ignored ones. Or HEAD is not on a branch, or a merge is under way.
    reads: [*branch, *tree, *head, *index, *branches, *under_way]
    inverse:
      when: *settled
      calls:
        - op: switch_back
          when: >-
            !args.?force.orValue(false) && before.branches != null &&
            (args.?createBranch.orValue(false) || before.branches.exists(b, b.commit == before.head.commit))
          args: &switch_back {path: "${{ before.tree.path }}", target: "${{ before.head.branch.replace('refs/heads/', '', 1) }}"}
        - op: delete_branch
          each: "size(before.branches) == 0 ? [1] : []"
          args: {path: "${{ before.tree.path }}", branchName: "${{ args.target }}"}
    examples: [{<<: *example, args: {path: ./, target: example, createBranch: true}}]

  git_branch:
    <<: *write
    cannot_undo: Deleting or replacing a branch loses its reflog and its settings, which the server cannot put back.
    reads: [{<<: *branch, when: "args.?mode.orValue('list') in ['create', 'rename']"}, *tree, *branches]
    failed: reply.status == 422 && args.?mode.orValue('list') in ['list', 'show-current']
    inverse:
      when: >-
        args.?mode.orValue('list') in ['list', 'show-current'] || before.branches != null && has(args.branchName) &&
        (args.mode == 'create' || has(args.newBranchName)) &&
        !(args.?force.orValue(false) && before.branches.exists(b, args.mode == 'create' || b.name == args.newBranchName))
      calls:
        - op: delete_branch
          each: "args.?mode.orValue('') == 'create' && size(before.branches) == 0 ? [1] : []"
          args: {path: "${{ before.tree.path }}", branchName: "${{ args.branchName }}"}
        - op: rename_back
          each: "args.?mode.orValue('') == 'rename' ? [1] : []"
          args: &rename_back {path: "${{ before.tree.path }}", mode: rename, branchName: "${{ args.newBranchName }}", newBranchName: "${{ args.branchName }}"}
    examples:
      - {<<: *example, args: &new_branch {path: ./, mode: create, branchName: example}}
      - {<<: *example, args: {path: ./, mode: rename, branchName: example, newBranchName: renamed}, setup: [{op: git_branch, args: *new_branch}]}

  git_tag:
    <<: *write
    cannot_undo: A tag that is deleted or replaced cannot be made again with its date and its signature.
    reads: [{<<: *branch, when: "args.?mode.orValue('list') == 'create'"}, *tree, *tags]
    failed: reply.status == 422 && args.?mode.orValue('list') in ['list', 'verify']
    inverse:
      when: >-
        args.?mode.orValue('list') in ['list', 'verify'] || before.tags != null && has(args.tagName) &&
        !(args.?force.orValue(false) && size(before.tags) > 0)
      calls:
        - op: delete_tag
          each: "before.tags != null && size(before.tags) == 0 ? [1] : []"
          args: {path: "${{ before.tree.path }}", tagName: "${{ args.tagName }}", message: "${{ args.?message }}", annotated: "${{ args.?annotated }}"}
    examples: [{args: {path: ./, mode: create, tagName: example, message: An example}, compare: {op: git_tag, args: {path: ./}}}]

  # The rest are only for inverses.
  move_head:
    <<: *write
    description: Move the branch back to a commit, and leave the index and the files.
    reads: [*branch, *tree, *head]
    call: {tool: git_reset}
    retry: safe
    inverse: [*move_head]

  # A redo stages the same files as they then are, and the comparison shows whether that is what was staged.
  unstage:
    <<: *write
    description: Take out of the index what a step staged.
    reads: [*branch, *tree, *index, {<<: *changed, each: "[true]"}]
    call: {tool: git_reset}
    retry: safe
    inverse:
      - op: stage_again
        each: "before.changed.filter(files, files != null && size(files) > 0)"
        args: {path: "${{ before.tree.path }}", files: "${{ item }}", unstaged: "${{ args.paths }}"}

  stage_again:
    <<: *write
    description: Stage the files that an undo took out of the index.
    input: {type: object, required: [path, files, unstaged], properties: {path: {type: string}, files: {type: array}, unstaged: {type: array}}}
    reads: [*branch, *tree, *index]
    call:
      tool: git_add
      args:
        path: ${{ args.path }}
        paths: ${{ args.files.filter(file, !(':(top,literal,exclude)' + file in args.unstaged)).map(file, ':(top,literal)' + file) }}
        force: true
    inverse: [{op: unstage, args: {path: "${{ args.path }}", paths: "${{ args.unstaged }}"}}]

  switch_back:
    <<: *write
    description: Go back to a branch at the same commit.
    forceable: false
    reads: [*branch, *tree, *head]
    call: {tool: git_checkout}
    retry: safe
    ensure: after.head.branch in [args.target, 'refs/heads/' + args.target]
    inverse: [{op: switch_back, args: *switch_back}]

  rename_back:
    <<: *write
    description: Give a branch its earlier name.
    reads: [*branch, *tree, *branches]
    call: {tool: git_branch}
    inverse: [{op: rename_back, args: *rename_back}]

  delete_branch:
    <<: *write
    description: Delete a branch that a step created.
    reads: [*branch, *tree, *branches]
    call: {tool: git_branch, args: {path: "${{ args.path }}", mode: delete, branchName: "${{ args.branchName }}", force: true}}
    inverse:
      restores: "false" # a redo does not track an upstream
      calls:
        - op: git_branch
          each: "before.branches == null ? [] : before.branches"
          args: {path: "${{ args.path }}", mode: create, branchName: "${{ item.name }}", startPoint: "${{ item.commit }}"}

  delete_tag:
    <<: *write
    description: Delete a tag that a step created.
    reads: [*branch, *tree, *tags]
    call: {tool: git_tag, args: {path: "${{ args.path }}", mode: delete, tagName: "${{ args.tagName }}"}}
    inverse:
      restores: "false" # a redo makes a new tag
      calls:
        - op: git_tag
          each: "before.tags == null ? [] : before.tags"
          args:
            {path: "${{ args.path }}", mode: create, tagName: "${{ args.tagName }}", commit: "${{ item[0] }}", message: "${{ args.?message }}", annotated: "${{ args.?annotated }}"}
