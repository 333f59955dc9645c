# For @modelcontextprotocol/server-filesystem.
#
# Where the server works on this machine's disk, what a step changes is compared
# there. Elsewhere, as in a container, it is compared through the server's tools.
name: filesystem
servers: [secure-filesystem-server]
shared: {folders: true}

tools:
  write_file: {takes: {path: string, content: string}}
  edit_file: {takes: {path: string, edits: [{oldText: string, newText: string}], dryRun: boolean}}
  move_file: {takes: {source: string, destination: string}}
  create_directory: {takes: {path: string}}
  read_text_file: {takes: {path: string}, gives: &text {content: string}}
  read_multiple_files: {takes: {paths: [string]}, gives: *text}
  list_directory: {takes: {path: string}, gives: *text}
  search_files: {takes: {path: string, pattern: string}, gives: *text}
  get_file_info: {takes: {path: string}, gives: *text}
  list_allowed_directories: {gives: *text}
  read_file: {takes: {path: string}}
  read_media_file: {takes: {path: string}}
  list_directory_with_sizes: {takes: {path: string, sortBy: string=name}}
  directory_tree: {takes: {path: string}}

x-parts:
  missing: &missing reply.status == 422 && reply.body.startsWith('ENOENT:')
  info: &info
    absent: *missing
    value: >-
      reply.body.structuredContent.content.contains('isDirectory: true') ? {'directory': true, 'size': 0}
      : {'directory': false, 'size': int(reply.body.structuredContent.content.split('\n')[0].substring(6))}
  # No tool returns a real path, but the error for listing what is not a folder has it.
  real: &real
    once: true
    found: >-
      reply.status == 422 && reply.body.matches("^E(NOENT|NOTDIR): [a-z ]+, scandir '")
    value: >-
      reply.body.substring(reply.body.indexOf("'") + 1, size(reply.body) - (reply.body.endsWith("/.amends-probe'") ? 15 : 1))
  read_info: &read_info
    <<: *info
    name: info
    once: true
    call: {tool: get_file_info, args: {path: "${{ args.path }}"}}
  read_path: &read_path
    <<: *real
    name: path
    call:
      tool: list_directory
      args: {path: "${{ args.path + (before.info != null && before.info.directory ? '/.amends-probe' : '') }}"}
  # These are compared, so a symlink that has since taken a path's place is a conflict.
  still: &still
    found: >-
      reply.status == 422 && reply.body.matches("^E(NOENT|NOTDIR): [a-z ]+, scandir '")
    value: >-
      reply.status == 200 ? 'a folder'
      : reply.body.substring(reply.body.indexOf("'") + 1, size(reply.body) - (reply.body.endsWith("/.amends-probe'") ? 15 : 1))
  read_real_path: &read_real_path
    <<: *still
    name: real_path
    when: "!ON_DISK"
    call:
      tool: list_directory
      args: {path: "${{ before.path + (before.info != null && before.info.directory ? '/.amends-probe' : '') }}"}
  on_disk: &on_disk
    name: disk
    when: "ON_DISK"
    paths: files
    value: reply.body.structuredContent
  read_disk: &read_disk
    <<: *on_disk
    call: {tool: amends/disk, args: {describe: ["${{ before.path }}"]}}
  # An inverse names real paths. It must not follow a symlink that has since taken the place of one, even by force.
  direct: &direct {name: direct, once: true, when: "ON_DISK", value: "true"}
  # Through the tools, what was moved is known by its content or its listing, since an undone write leaves new times.
  # Only a file over 256 KiB is known by its time.
  moved: &moved
    when: "!ON_DISK"
    absent: *missing
    value: >-
      [reply.body.structuredContent.content.split('\n')].map(lines, 'isDirectory: true' in lines ? {'directory': true, 'size': 0}
      : {'directory': false, 'size': int(lines[0].substring(6)), 'modified': int(lines[0].substring(6)) > 262144 ? lines[2].substring(10) : ''})[0]
  content: &content
    when: "!ON_DISK && before.source_info != null && !before.source_info.directory && before.source_info.size <= 262144"
    absent: *missing
    found: reply.status == 422
    value: "reply.status == 200 ? reply.body.structuredContent.content : 'unreadable'"
  listing: &listing
    when: "!ON_DISK && before.source_info != null && before.source_info.directory"
    absent: *missing
    found: reply.status == 422
    value: "reply.status == 200 ? reply.body.structuredContent.content : 'unreadable'"
  # The server cannot delete, so what a step created is moved here.
  read_trash: &read_trash
    name: trash
    once: true
    when: before.info == null
    call: {tool: list_allowed_directories}
    value: >-
      reply.body.structuredContent.content.split('\n').filter(root, root != '' && before.path.startsWith(root + '/'))[0] + '/.amends-trash'
  text_call: &text_call {tool: read_text_file, args: {path: "${{ before.path }}"}}
  read_file: &read_file
    name: file
    when: before.info == null || before.info.size <= 4194304
    call: *text_call
    absent: *missing
    value: reply.body.structuredContent.content
  # Releases before 2026.8.31 have the same schemas, but a write resets a file's permissions and a move replaces
  # what is at its destination. They are told by their answer to a path whose folder is missing.
  old: &old
    name: old
    once: true
    found: reply.status == 422
    value: "!(reply.status == 422 && reply.body.startsWith('ENOENT:'))"
  read_old: &read_old
    <<: *old
    when: before.info != null && !before.info.directory
    call: {tool: get_file_info, args: {path: "${{ before.path }}.amends-probe/a"}}
  read_permissions: &read_permissions
    name: permissions
    when: before.old == true
    call: {tool: get_file_info, args: {path: "${{ before.path }}"}}
    absent: *missing
    value: "reply.body.structuredContent.content.split('permissions: ')[1]"
  # Bytes that are not UTF-8 are read as U+FFFD, and no tool writes them back. A write puts a new file in the old one's place.
  unrestorable: &unrestorable >-
    The file is binary, is over 4 MiB, holds one of the server's credentials, or has other hard links, attributes
    or another owner, so it cannot be put back as it is. A server from before 2026.8.31 also resets permissions, and
    mishandles a symlink on the way to a new file.
  confirmed: &confirmed >-
    {'content': [{'type': 'text', 'text': 'Done. The reply was lost, and the change was confirmed by reading.'}],
    'structuredContent': {'content': 'Done. The reply was lost, and the change was confirmed by reading.'}}

capabilities:
  read_file: {class: read}
  read_text_file: {class: read}
  read_media_file: {class: read}
  read_multiple_files: {class: read}
  list_directory: {class: read}
  list_directory_with_sizes: {class: read}
  directory_tree: {class: read}
  search_files: {class: read}
  get_file_info: {class: read}
  list_allowed_directories: {class: read}

  write_file: &write_file
    class: reversible
    cannot_undo: *unrestorable
    resources: [{name: files, path: before.path}]
    reads: [*read_info, *read_path, *read_trash, *read_real_path, *read_file, *read_old, *read_permissions, *read_disk]
    preview:
      before: >-
        before.info == null ? {} : {'content': before.file != null && !before.file.contains('\ufffd') && !before.file.contains('\u0000')
        ? before.file : '(' + string(before.info.size) + ' bytes that cannot be shown)'}
      after: "{'content': args.content}"
    retry: lookup
    lookup:
      call: *text_call
      applied: reply.status == 200 && reply.body.structuredContent.content == args.content
      absent: >-
        reply.status == 200 ? before.file != args.content && reply.body.structuredContent.content == before.file
        : before.info == null && reply.body.startsWith('ENOENT:')
      result: *confirmed
    inverse: &write_inverse
      when: >-
        before.info == null && (!ON_DISK || before.disk[before.path] == null) ||
        before.file != null && before.permissions in [null, '644'] &&
        !before.file.contains('\ufffd') && !before.file.contains('\u0000') && !before.file.contains('[struck by amends]') &&
        !json.encode(before.disk).contains('; it has other links')
      restores: before.info != null
      calls:
        - &old_text
          op: write_back
          each: "before.info != null ? [1] : []"
          args: {path: "${{ before.path }}", content: "${{ before.file }}"}
        - &trash_folders
          op: open_trash
          each: "before.info == null ? ['', '/' + step.key] : []"
          args: {path: "${{ before.trash + item }}"}
        - &to_trash
          op: move_back
          each: "before.info == null ? [1] : []"
          args:
            source: ${{ before.path }}
            destination: ${{ before.trash }}/${{ step.key }}/${{ before.path.split('/').last().value() }}
    examples:
      - {args: &one {path: example.txt, content: one}, compare: {op: search_files, args: {path: ., pattern: "*.txt"}}}
      - {args: {path: example.txt, content: two}, setup: [{op: write_file, args: *one}]}

  # The inverse writes the old text whole: an edit turns CRLF into LF, and swapping its texts may hit another place.
  edit_file:
    class: reversible
    cannot_undo: *unrestorable
    resources: [{name: files, path: before.path}]
    reads: [*read_info, *read_path, *read_real_path, *read_file, *read_old, *read_permissions, *read_disk]
    preview: {before: "{'edits': args.edits.map(edit, edit.oldText)}", after: "{'edits': args.edits.map(edit, edit.newText)}"}
    retry: lookup
    lookup:
      call: *text_call
      applied: >-
        reply.status == 200 && before.file != null && reply.body.structuredContent.content != before.file &&
        args.edits.all(edit, reply.body.structuredContent.content.contains(edit.newText))
      absent: >-
        reply.status == 200 ? reply.body.structuredContent.content == before.file
        : before.info == null && reply.body.startsWith('ENOENT:')
      result: *confirmed
    inverse:
      when: >-
        args.?dryRun.orValue(false) || before.info == null || before.file != null && before.permissions in [null, '644'] &&
        !before.file.contains('\ufffd') && !before.file.contains('\u0000') && !before.file.contains('[struck by amends]') &&
        !json.encode(before.disk).contains('; it has other links')
      calls:
        - op: write_back
          each: "before.file != null && !args.?dryRun.orValue(false) ? [1] : []"
          args: {path: "${{ before.path }}", content: "${{ before.file }}"}

  # Given a symlink, the server moves what it points to, so the way back is between real paths.
  move_file: &move_file
    class: reversible
    cannot_undo: A server from before 2026.8.31 replaces what is at the destination, and mishandles a symlink on the way there.
    forceable: false
    resources: [{name: files, path: before.source}, {name: files, path: before.destination}]
    reads:
      - &read_source_info {<<: *info, name: source_info, once: true, call: {tool: get_file_info, args: {path: "${{ args.source }}"}}}
      - &read_source
        <<: *real
        name: source
        call:
          tool: list_directory
          args: {path: "${{ args.source + (before.source_info != null && before.source_info.directory ? '/.amends-probe' : '') }}"}
      - &read_destination_info {<<: *info, name: destination_info, once: true, call: {tool: get_file_info, args: {path: "${{ args.destination }}"}}}
      - &read_destination
        <<: *real
        name: destination
        call:
          tool: list_directory
          args: {path: "${{ args.destination + (before.destination_info != null && before.destination_info.directory ? '/.amends-probe' : '') }}"}
      - &read_from {<<: *moved, name: from, call: {tool: get_file_info, args: {path: "${{ before.source }}"}}}
      - &read_to {<<: *moved, name: to, call: {tool: get_file_info, args: {path: "${{ before.destination }}"}}}
      - &read_from_content {<<: *content, name: from_content, call: {tool: read_text_file, args: {path: "${{ before.source }}"}}}
      - &read_to_content {<<: *content, name: to_content, call: {tool: read_text_file, args: {path: "${{ before.destination }}"}}}
      - &read_from_listing {<<: *listing, name: from_listing, call: {tool: list_directory, args: {path: "${{ before.source }}"}}}
      - &read_to_listing {<<: *listing, name: to_listing, call: {tool: list_directory, args: {path: "${{ before.destination }}"}}}
      - &read_real_source
        <<: *still
        name: real_source
        when: "!ON_DISK"
        call:
          tool: list_directory
          args: {path: "${{ before.source + (before.source_info != null && before.source_info.directory ? '/.amends-probe' : '') }}"}
      - &read_real_destination
        <<: *still
        name: real_destination
        when: "!ON_DISK && before.source_info != null && before.destination_info == null"
        call:
          tool: list_directory
          args: {path: "${{ before.destination + (before.source_info.directory ? '/.amends-probe' : '') }}"}
      - &read_both {<<: *on_disk, call: {tool: amends/disk, args: {describe: ["${{ before.source }}", "${{ before.destination }}"]}}}
      - <<: *old
        when: before.destination_info != null || ON_DISK && before.disk[?before.destination].orValue(null) != null
        call: {tool: get_file_info, args: {path: "${{ before.source }}.amends-probe/a"}}
    retry: lookup
    lookup:
      call: {tool: get_file_info, args: {path: "${{ before.destination }}"}}
      applied: reply.status == 200 && before.source_info != null && before.destination_info == null
      absent: "reply.status == 200 ? before.destination_info != null : reply.body.startsWith('ENOENT:')"
      result: *confirmed
    inverse:
      - {op: move_back, when: before.old != true, args: {source: "${{ before.destination }}", destination: "${{ before.source }}"}}

  # It creates missing parents too. The topmost of them is what is taken back.
  create_directory:
    class: reversible
    cannot_undo: It cannot be told which of the folders on this path are new.
    resources: [{name: files, path: "before.top == null ? before.path : before.top"}]
    reads:
      - *read_info
      - *read_path
      - *read_trash
      - name: top
        once: true
        when: before.info == null
        call:
          tool: read_multiple_files
          args:
            paths: ${{ lists.range(size(before.path.split('/')) - 1).map(i, before.path.split('/').slice(0, i + 2).join('/')) }}
        value: >-
          lists.range(size(before.path.split('/')) - 1).map(i, before.path.split('/').slice(0, i + 2).join('/'))
          .filter(folder, ('\n' + reply.body.structuredContent.content).contains('\n' + folder + ': Error - ENOENT:'))[0]
      - <<: *still
        name: real_top
        when: "!ON_DISK && before.top != null"
        call: {tool: list_directory, args: {path: "${{ before.top }}/.amends-probe"}}
      - name: tree
        when: "!ON_DISK && before.top != null"
        paths: files
        call: {tool: search_files, args: {path: "${{ before.top }}", pattern: "**"}}
        found: *missing
        value: >-
          reply.status != 200 ? {before.top: null} : json('{' + ([before.top] +
          reply.body.structuredContent.content.split('\n').filter(path, path.startsWith(before.top + '/')))
          .map(path, json.encode(path) + ':true').join(',') + '}')
      - {<<: *info, name: deepest, when: "!ON_DISK && before.top != null", call: {tool: get_file_info, args: {path: "${{ before.path }}"}}}
      - <<: *on_disk
        when: "ON_DISK && before.top != null"
        call: {tool: amends/disk, args: {describe: ["${{ before.top }}"]}}
    retry: safe
    # It names the folders that the call makes. So after a lost reply they are not taken for someone else's, and all else in them is.
    # A search lists a name that has a line break as two.
    ensure: >-
      before.top == null || (ON_DISK || after.deepest != null && after.deepest.directory) &&
      lists.range(size(before.path.split('/')) - 1).map(i, before.path.split('/').slice(0, i + 2).join('/')).all(folder, size(folder) < size(before.top) ||
      (ON_DISK ? after.disk[?folder].orValue('') == 'a folder' : folder in after.tree && after.tree[folder] != null || folder.contains('\n')))
    inverse:
      when: >-
        before.top == null ||
        [ON_DISK ? before.disk : before.tree].all(found, found.all(path, found[path] == null)) && !(before.trash + '/').startsWith(before.top + '/')
      restores: before.top == null
      calls:
        - op: open_trash
          each: "before.top != null ? ['', '/' + step.key] : []"
          args: {path: "${{ before.trash + item }}"}
        - op: move_back
          each: "before.top != null ? [1] : []"
          args:
            source: ${{ before.top }}
            destination: ${{ before.trash }}/${{ step.key }}/${{ before.top.split('/').last().value() }}

  # The rest are only for inverses.
  write_back:
    <<: *write_file
    call: {tool: write_file}
    examples: []
    description: Write a file's earlier text to its real path.
    reads:
      - {<<: *direct, call: {tool: amends/disk, args: {direct: ["${{ args.path }}"]}}}
      - *read_info
      - *read_path
      - *read_trash
      - *read_real_path
      - *read_file
      - *read_old
      - *read_permissions
      - *read_disk
    # A forced undo may find its text there already. It has then changed nothing, and stands in nobody's way.
    inverse:
      <<: *write_inverse
      calls: [{<<: *old_text, each: "before.info != null && before.file != args.content ? [1] : []"}, *trash_folders, *to_trash]

  move_back:
    <<: *move_file
    call: {tool: move_file}
    cannot_undo: ""
    description: Move a file or a folder between real paths.
    reads:
      - {<<: *direct, call: {tool: amends/disk, args: {direct: ["${{ args.source }}", "${{ args.destination }}"]}}}
      - *read_source_info
      - *read_source
      - *read_destination_info
      - *read_destination
      - *read_from
      - *read_to
      - *read_from_content
      - *read_to_content
      - *read_from_listing
      - *read_to_listing
      - *read_real_source
      - *read_real_destination
      - *read_both
    inverse:
      - {op: move_back, args: {source: "${{ before.destination }}", destination: "${{ before.source }}"}}

  # The folder stays when its undo is undone.
  open_trash:
    description: Make a folder in the trash, for what a step created.
    class: compensable
    input: {type: object, required: [path], properties: {path: {type: string}}}
    call: {tool: create_directory}
    retry: safe
    inverse:
      - {op: open_trash, each: "[]", args: {path: "${{ args.path }}"}}
