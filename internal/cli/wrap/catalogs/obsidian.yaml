# For obsidian-mcp.
#
# A note is known by its etag, the digest of its bytes. Its text is kept only if it has that
# digest: the server drops a byte order mark, and gives at most 25,000 characters at a time.
name: obsidian
servers: [obsidian-mcp-server]
concurrency: 1

tools:
  obsidian_create_note: {takes: {vault: string, path: string, content: string, create_parents: boolean=true}}
  obsidian_edit_note: {takes: {vault: string, path: string, operation: append|prepend|replace, content: string, if_match: string}}
  obsidian_delete_note:
    takes:
      {vault: string, path: string, mode: trash|permanent=trash, reason: string, backlink_action: preserve|mark_broken=preserve, if_match: string, confirm_path: string}
  obsidian_move_note:
    takes: {vault: string, source: string, destination: string, update_links: boolean=true, if_match: string}
    gives: {data: {updated_backlinks: [string]}}
  obsidian_add_tags:
    takes: &add_tags
      vault: string
      paths: [string]
      tags: [string]
      location: frontmatter|content|both=frontmatter
      position: start|end=end
      normalization: preserve|lowercase|kebab=preserve
      expected_etags: object
  obsidian_remove_tags:
    takes:
      vault: string
      paths: [string]
      tags: [string]
      patterns: [string]
      location: frontmatter|content|both=both
      include_children: boolean
      normalization: preserve|lowercase|kebab=preserve
      expected_etags: object
  obsidian_manage_tags:
    takes: {<<: *add_tags, operation: add|remove, patterns: [string], include_children: boolean, location: frontmatter|content|both, position: start|end}
  obsidian_rename_tag:
    takes:
      vault: string
      old_tag: string
      new_tag: string
      location: frontmatter|content|both=both
      include_children: boolean
      normalization: preserve=preserve
      expected_etags: object
    gives: {data: {updated: [{path: string}]}}
  obsidian_read_note:
    takes: {vault: string, path: string, max_chars: number=20000}
    gives: {data: {path: string, content: string, etag: string}}
  obsidian_search_vault:
    takes: {vault: string, query: string, scope: string, mode: content|filename|tag=content, case_sensitive: boolean, limit: number=50}
    gives: {data: {matches: [{path: string}], has_more: boolean}}

x-parts:
  write: &write
    class: reversible
    timeout: 2m
    failed: >-
      reply.status == 422 &&
      reply.body.matches('^(Input validation error|(VAULT_NOT_FOUND|NOTE_NOT_FOUND|ALREADY_EXISTS|PATH_REJECTED|INVALID_ARGUMENT|REVISION_CONFLICT):)')
  # A note's resource is in small letters, since a disk may not tell them from capitals.
  one_note: &one_note
    - name: ${{ args.vault }}
      path: "args.path.lowerAscii() + (args.path.lowerAscii().endsWith('.md') ? '' : '.md')"
  whole_vault: &whole_vault ["${{ args.vault }}"]
  missing: &missing reply.status == 422 && reply.body.startsWith('NOTE_NOT_FOUND:')
  notes: &notes
    name: notes
    each: "[args.path]"
    call: {tool: obsidian_read_note, args: {vault: "${{ args.vault }}", path: "${{ item }}", max_chars: 25000}}
    absent: *missing
    value: >-
      [reply.body.structuredContent.data].map(n, {'path': n.path, 'etag': n.etag, 'text': sha256(n.content) == n.etag ? n.content : dyn(null)})[0]
  ends: &ends {<<: *notes, name: ends, each: "[args.source, args.destination]", value: reply.body.structuredContent.data.etag}
  folder: &folder {name: folder, once: true, absent: *missing, value: "true"}
  # The notes that match, or null if they may not be all.
  found: &found
    once: true
    value: >-
      reply.body.structuredContent.data.has_more ? dyn(null) : reply.body.structuredContent.data.matches.map(m, m.path).distinct()
  # A disk may find a note under a name in other capitals, which an inverse would then give it.
  spelt: &spelt
    name: spelt
    once: true
    each: "[args.path]"
    call: {tool: obsidian_search_vault, args: {vault: "${{ args.vault }}", query: "${{ item }}", mode: filename, case_sensitive: true, limit: 200}}
    value: reply.body.structuredContent.data.matches.exists(m, m.path in [item, item + '.md'])
  readable: &readable >-
    before.notes != null && before.notes.all(n, n == null || n.text != null && !n.text.contains('[struck by amends]'))
  write_back: &write_back
    op: write_back
    each: before.notes.filter(n, n != null && !(n in after.notes)).distinct()
    args: {vault: "${{ args.vault }}", path: "${{ item.path }}", operation: replace, content: "${{ item.text }}"}
  tags: &tags
    <<: *write
    cannot_undo: It changes over 50 notes, or one that has over 25,000 characters or a byte order mark.
    resources:
      - {each: "size(args.paths) > 50 ? [1] : []", name: "${{ args.vault }}"}
      - each: "size(args.paths) > 50 ? [] : args.paths"
        name: ${{ args.vault }}
        path: "item.lowerAscii() + (item.lowerAscii().endsWith('.md') ? '' : '.md')"
    reads: [{<<: *notes, when: size(args.paths) <= 50, each: args.paths}]
    inverse: {when: *readable, calls: [*write_back]}
  example: &example
    setup:
      - {op: obsidian_create_note, args: {vault: scratch, path: Example, content: "Text #draft\r\n"}}
      - {op: obsidian_create_note, args: {vault: scratch, path: Index, content: "See [[example]].\n"}}
    compare: {op: obsidian_search_vault, args: {vault: scratch, query: e}}

capabilities:
  obsidian_create_note:
    <<: *write
    cannot_undo: It would create a folder, and the server cannot remove one.
    resources: *one_note
    reads:
      - <<: *folder
        when: args.path.contains('/')
        call:
          tool: obsidian_search_vault
          args: {vault: "${{ args.vault }}", scope: "${{ args.path.substring(0, args.path.lastIndexOf('/')) }}", query: .md, mode: filename, limit: 1}
      - *notes
    inverse:
      when: "!args.path.contains('/') || before.folder != null || !args.?create_parents.orValue(true)"
      calls: &remove
        - {op: remove, each: "before.notes.filter(n, n == null)", args: {vault: "${{ args.vault }}", path: "${{ args.path }}"}}
    examples: [{<<: *example, args: {vault: scratch, path: New, content: new}}]

  obsidian_edit_note:
    <<: *write
    cannot_undo: The note has over 25,000 characters or a byte order mark, so the server does not show all of it.
    resources: *one_note
    reads: [*notes]
    inverse: {when: *readable, calls: [*write_back]}
    examples: [{<<: *example, args: {vault: scratch, path: Example, operation: append, content: more}}]

  obsidian_delete_note:
    <<: *write
    cannot_undo: >-
      It marks the links to the note as broken. Or the note has over 25,000 characters or a byte order mark, or is not found as the call spells it.
    resources: *one_note
    reads: [*notes, *spelt]
    inverse:
      when: args.?backlink_action.orValue('preserve') == 'preserve' && (before.notes[0] == null || before.spelt[0])
      calls:
        - op: put_back
          when: *readable
          each: before.notes.filter(n, n != null)
          args: &put_back {vault: "${{ args.vault }}", path: "${{ item.path }}", content: "${{ item.text }}", create_parents: false}
    examples: [{<<: *example, args: {vault: scratch, path: Example}}]

  # A link holds the note's name, as it is or percent-encoded. Moving back does not give
  # a link its old spelling, so each note that changed gets its old text.
  obsidian_move_note:
    <<: *write
    cannot_undo: >-
      It would create a folder, or the note is not found as the call spells it.
      Or over 50 notes may link to this one, or one that has over 25,000 characters or a byte order mark.
    forceable: false
    resources: *whole_vault
    reads:
      - <<: *folder
        when: args.destination.contains('/')
        call:
          tool: obsidian_search_vault
          args:
            {vault: "${{ args.vault }}", scope: "${{ args.destination.substring(0, args.destination.lastIndexOf('/')) }}", query: .md, mode: filename, limit: 1}
      - <<: *found
        name: linking
        each: >-
          [args.source.split('/').last().value()].filter(file, args.?update_links.orValue(true))
          .map(file, file.lowerAscii().endsWith('.md') ? file.substring(0, size(file) - 3) : file)
          .map(name, [name, name.matches('^[A-Za-z0-9 _.-]+$') ? name.replace(' ', '%20') : '%']).flatten().distinct()
        call: {tool: obsidian_search_vault, args: {vault: "${{ args.vault }}", query: "${{ item }}", limit: 200}}
      - {<<: *spelt, each: "[args.source]"}
      - *ends
      - <<: *notes
        when: "!(null in before.linking) && size(before.linking.flatten().distinct()) <= 50"
        each: before.linking.flatten().distinct().filter(path, !(path in [args.source, args.source + '.md']))
    applied: >-
      before.notes == null || reply.body.structuredContent.data.updated_backlinks.all(path, before.notes.exists(n, n != null && n.path == path))
    inverse:
      when: "(!args.destination.contains('/') || before.folder != null) && (before.ends[0] == null || before.spelt[0])"
      calls:
        - op: move_back
          when: *readable
          args: &move_back {vault: "${{ args.vault }}", source: "${{ args.destination }}", destination: "${{ args.source }}", update_links: false}
        - *write_back
    examples: [{<<: *example, args: {vault: scratch, source: Example, destination: Moved}}]

  obsidian_add_tags: {<<: *tags, examples: [{<<: *example, args: {vault: scratch, paths: [Example, Index], tags: [new]}}]}
  obsidian_remove_tags: {<<: *tags, examples: [{<<: *example, args: {vault: scratch, paths: [Example], tags: [draft]}}]}
  obsidian_manage_tags: {<<: *tags, examples: [{<<: *example, args: {vault: scratch, operation: add, paths: [Index], tags: [new]}}]}

  obsidian_rename_tag:
    <<: *tags
    resources: *whole_vault
    reads:
      - <<: *found
        name: tagged
        call:
          tool: obsidian_search_vault
          args: {vault: "${{ args.vault }}", query: "${{ args.old_tag.trim().replace('#', '') }}", mode: tag, limit: 200}
      - {<<: *notes, when: before.tagged != null && size(before.tagged) <= 50, each: before.tagged}
    applied: >-
      before.notes == null || args.?normalization.orValue('preserve') != 'preserve' ||
      reply.body.structuredContent.data.updated.all(changed, changed.path in before.tagged)
    examples: [{<<: *example, args: {vault: scratch, old_tag: draft, new_tag: final}}]

  # The rest are only for inverses.
  write_back:
    <<: *write
    description: Write a note's earlier text.
    resources: *one_note
    reads: [*notes]
    call: {tool: obsidian_edit_note}
    retry: safe
    ensure: after.notes.all(n, n != null && n.etag == sha256(args.content))
    inverse: [{<<: *write_back, each: "before.notes.filter(n, n != null && n.text != null)"}]

  put_back:
    <<: *write
    description: Create a deleted note again.
    resources: *one_note
    reads: [*notes]
    call: {tool: obsidian_create_note}
    inverse: *remove

  remove:
    <<: *write
    description: Move a note that a step created to the server's trash.
    resources: *one_note
    reads: [*notes]
    call: {tool: obsidian_delete_note}
    inverse: [{op: put_back, each: "before.notes.filter(n, n != null && n.text != null)", args: *put_back}]

  move_back:
    <<: *write
    description: Move a note back, and change no link.
    forceable: false
    resources: *whole_vault
    reads: [*ends]
    call: {tool: obsidian_move_note}
    inverse: [{op: move_back, args: *move_back}]
