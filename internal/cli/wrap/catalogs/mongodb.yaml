# For mongodb-mcp-server, with the connection string in its config.
#
# The server's JSON loses number types and the order of some fields. So a read has MongoDB mark the numbers
# that would be lost, and then has it confirm that what was read, sent back, equals what is stored.
name: mongodb
servers: [MongoDB MCP Server]
# The server would have the client confirm each inverse.
withhold: [elicitation]
# A secondary may show an earlier state than the one that a write replaces.
not_with: ["(?i)readPreference=(secondary|nearest)"]

tools:
  insert-many:
    takes: {<<: &collection {connectionId: string, database: string, collection: string}, documents: [object]}
    gives: {insertedIds: array}
  update-many:
    takes: {<<: *collection, filter: object, update: object, upsert: boolean}
    gives: {matchedCount: number}
  delete-many:
    takes: {<<: *collection, filter: object}
    gives: {deletedCount: number}
  create-collection: {takes: *collection}
  drop-collection: {takes: *collection}
  rename-collection: {takes: {<<: *collection, newName: string, dropTarget: boolean}}
  create-index:
    takes: {<<: *collection, name: string, definition: [{type: classic, keys: object}]}
    gives: {indexName: string}
  drop-index: {takes: {<<: *collection, indexName: string, type: classic}}
  aggregate:
    takes: {<<: *collection, pipeline: [object], responseBytesLimit: number=1048576}
    gives: {documents: array, appliedLimits: array}
  aggregate-db: {takes: {connectionId: string, database: string, pipeline: [object], responseBytesLimit: number=1048576}}
  list-collections:
    takes: {connectionId: string, database: string}
    gives: {collections: [{name: string}]}
  collection-indexes:
    takes: *collection
    gives: {classicIndexes: [{name: string, key: object}]}

x-parts:
  here: &here {connectionId: "${{ args.connectionId }}", database: "${{ args.database }}", collection: "${{ args.collection }}"}
  write: &write
    class: reversible
    timeout: 5m
    resources: ["${{ args.database }}/${{ args.collection }}"]
  # Another connection exists only in its client's process, where no later undo runs.
  exists: &exists
    name: exists
    once: true
    when: args.connectionId == 'preconfigured' && !(args.database in ['admin', 'config', 'local']) && !args.collection.startsWith('system.')
    call: &list {tool: list-collections, args: {connectionId: "${{ args.connectionId }}", database: "${{ args.database }}"}}
    value: reply.body.structuredContent.collections.exists(c, c.name == args.collection)
  # A capped collection drops old documents, and an _id need not be unique in a time series or across shards.
  plain: &plain
    name: plain
    once: true
    when: before.exists == true
    call:
      tool: aggregate
      args:
        <<: *here
        pipeline:
          - $collStats: {storageStats: {}}
          - $project: {capped: $storageStats.capped, series: $storageStats.timeseries.bucketsNs}
    absent: reply.status == 422
    value: >-
      size(reply.body.structuredContent.documents) == 1 && reply.body.structuredContent.documents.all(s, !s.?capped.orValue(false) && !has(s.series))
  # Each long, and each double without a fraction, becomes an object that names its type, to a depth of 7.
  marked: &marked
    $replaceWith:
      document: >-
        ${{ json('{"$let": {"vars": {"this": {"v": "$$ROOT"}}, "in": ' + lists.range(8).map(level, '''{"$let": {
        "in": {"$switch": {"default": "$$this.v", "branches": [
        {"case": {"$eq": [{"$type": "$$this.v"}, "object"]}, "then": {"$arrayToObject": "$$parts"}},
        {"case": {"$eq": [{"$type": "$$this.v"}, "array"]}, "then": "$$parts.v"},
        {"case": {"$eq": [{"$type": "$$this.v"}, "long"]}, "then": {"amends:numberLong": {"$toString": "$$this.v"}}},
        {"case": {"$eq": [{"$type": "$$this.v"}, "double"]}, "then":
        {"$cond": [{"$eq": ["$$this.v", {"$trunc": "$$this.v"}]}, {"amends:numberDouble": {"$toString": "$$this.v"}}, "$$this.v"]}}]}},
        "vars": {"parts": {"$map": {
        "input": {"$switch": {"default": [], "branches": [
        {"case": {"$eq": [{"$type": "$$this.v"}, "object"]}, "then": {"$objectToArray": "$$this.v"}},
        {"case": {"$eq": [{"$type": "$$this.v"}, "array"]}, "then": {"$map": {"input": "$$this.v", "in": {"k": "", "v": "$$this"}}}}]}},
        "in": {"k": "$$this.k", "v": ''').join('') + '"too deep"' + lists.range(8).map(level, '}}}}}}').join('') + '}}') }}
  gathered: &gathered {$group: {_id: null, documents: {$push: $document}}}
  # Null if they could not all be read.
  snapshot: &snapshot
    absent: reply.status == 422 || size(reply.body.structuredContent.appliedLimits) > 0
    value: >-
      json(json.encode(reply.body.structuredContent.documents[?0].documents.orValue([])).replace('{"amends:number', '{"$number'))
  ids: &ids
    <<: *snapshot
    name: ids
    once: true
    when: >-
      (before.exists == false || before.plain == true) && !json.encode(args.?filter.orValue({})).matches('[$](rand|sampleRate|where|function|[$]NOW|[$]CLUSTER_TIME)')
    call:
      tool: aggregate
      args: {<<: *here, pipeline: [{$match: "${{ args.?filter.orValue({}) }}"}, {$limit: 501}, {$project: {_id: 1}}, *marked, *gathered]}
  documents: &documents
    <<: *snapshot
    name: documents
    when: before.ids != null && size(before.ids) <= 500
    call:
      tool: aggregate
      args:
        <<: *here
        responseBytesLimit: 4194304
        pipeline: [{$match: {_id: {$in: "${{ before.ids.map(d, d._id) }}"}}}, {$sort: {_id: 1}}, *marked, *gathered]
  # MongoDB compares fields in order, and numbers by value. The size tells their types apart.
  exact: &exact
    name: exact
    once: true
    when: before.documents != null && !json.encode(before.documents).contains('[struck by amends]')
    call:
      tool: aggregate
      args:
        <<: *here
        pipeline:
          - $match: {_id: {$in: "${{ before.ids.map(d, d._id) }}"}}
          - $match: {$expr: {$in: [[$$ROOT, {$bsonSize: $$ROOT}], {$map: {input: {$literal: "${{ before.documents }}"}, in: [$$this, {$bsonSize: $$this}]}}]}}
          - $count: equal
    absent: reply.status == 422
    value: reply.body.structuredContent.documents[?0].equal.orValue(0) == size(before.ids)
  inexact: &inexact >-
    It touches over 500 documents or 4 MiB, or one that the server cannot show exactly, or may insert one.
    Or the collection is capped, a time series or on several shards, or the connection is not the preconfigured one.
  put_back: &put_back
    op: put_back
    each: "[before.documents].filter(old, old != null && size(old) > 0)"
    args: {<<: *here, documents: "${{ item }}"}
  by_ids: &by_ids
    <<: *snapshot
    name: documents
    call:
      tool: aggregate
      args: {<<: *here, responseBytesLimit: 4194304, pipeline: [{$match: {_id: {$in: "${{ args.ids }}"}}}, {$sort: {_id: 1}}, *marked, *gathered]}
  indexes: &indexes
    name: indexes
    when: before.exists != null
    call: {tool: collection-indexes, args: *here}
    absent: reply.status == 422 && reply.body.contains('does not exist')
    value: reply.body.structuredContent.classicIndexes.sortBy(i, i.name)
  # What others put into a new collection is a conflict, since its inverse drops it.
  count: &count
    name: count
    when: before.exists == false
    call: {tool: aggregate, args: {<<: *here, pipeline: [{$count: all}]}}
    value: reply.body.structuredContent.documents[?0].all.orValue(0)
  drop: &drop {op: drop_new, each: "before.exists == false ? [1] : []", args: *here}
  both_names: &both_names ["${{ args.database }}/${{ args.collection }}", "${{ args.database }}/${{ args.newName }}"]
  names: &names
    name: names
    when: before.exists != null
    call: *list
    value: reply.body.structuredContent.collections.map(c, c.name).filter(name, name in [args.collection, args.newName]).sort()
  rename_back: &rename_back {op: rename_back, args: {<<: *here, collection: "${{ args.newName }}", newName: "${{ args.collection }}"}}
  # The server marks these as read-only, though a pipeline can write.
  pipeline: &pipeline
    class: compensable
    timeout: 5m
    cannot_undo: The pipeline writes to a collection.
    failed: reply.status == 422 && !args.pipeline.exists(stage, '$out' in stage || '$merge' in stage)
  no_write: &no_write {each: "[]", when: "!args.pipeline.exists(stage, '$out' in stage || '$merge' in stage)", args: "${{ args }}"}
  scratch: &scratch {connectionId: preconfigured, database: amends_scratch, collection: examples}
  example: &example
    setup: [{op: insert-many, args: {<<: *scratch, documents: [{_id: 1, z: {$numberLong: "5"}, a: [{$numberDouble: "2"}]}, {_id: 2}]}}]

capabilities:
  aggregate: {<<: *pipeline, inverse: [{<<: *no_write, op: aggregate}]}
  aggregate-db: {<<: *pipeline, inverse: [{<<: *no_write, op: aggregate-db}]}

  # The server gives a new ObjectId as plain text.
  insert-many:
    <<: *write
    cannot_undo: >-
      It inserts over 500 documents or 2 MiB, or the collection is capped, a time series or on several shards, or the connection is not the preconfigured one.
    forceable: false
    reads:
      - *exists
      - *plain
      - {<<: *indexes, when: before.exists == false}
      - *count
      - name: documents
        when: before.exists == false || before.plain == true
        call:
          tool: aggregate
          args:
            <<: *here
            responseBytesLimit: 4194304
            pipeline:
              - $match:
                  _id:
                    $in: &inserted >-
                      ${{ lists.range(size(args.documents)).map(i, args.documents[i].?_id.orValue(null) != null
                      ? args.documents[i]._id : {'$oid': result.structuredContent.insertedIds[i]}) }}
              - $sort: {_id: 1}
              - *marked
              - *gathered
        absent: reply.status == 200 && size(reply.body.structuredContent.documents) + size(reply.body.structuredContent.appliedLimits) == 0
        value: reply.body.structuredContent.documents
    # A batch stops at its first error, and keeps the documents before it.
    failed: >-
      reply.status == 422 && (reply.body.matches('^(MCP error -32602: )?Input validation error') ||
      size(args.documents) == 1 && reply.body.matches('E11000 duplicate key|Document failed validation'))
    inverse:
      when: (before.exists == false || before.plain == true) && size(args.documents) <= 500 && size(json.encode(args.documents)) <= 2097152
      calls:
        - {op: remove, args: {<<: *here, ids: *inserted}}
        - *drop
    examples:
      - {<<: *example, args: {<<: *scratch, documents: [{name: new}, {_id: 3}]}}
      - {args: {<<: *scratch, documents: [{name: first}]}}

  # If the call met other documents than were read, its outcome is for a person to settle.
  update-many:
    <<: *write
    cannot_undo: *inexact
    reads: [*exists, *plain, *ids, *documents, *exact]
    applied: >-
      reply.body.structuredContent.matchedCount == (before.exact == true ? size(before.ids) : reply.body.structuredContent.matchedCount)
    inverse:
      when: before.exact == true && (size(before.ids) > 0 || !args.?upsert.orValue(false))
      calls: [*put_back]
    examples: [{<<: *example, args: {<<: *scratch, filter: {_id: 1}, update: {$unset: {z: 1}, $set: {b: 1}}}}]

  delete-many:
    <<: *write
    cannot_undo: *inexact
    reads: [*exists, *plain, *ids, *documents, *exact]
    applied: >-
      reply.body.structuredContent.deletedCount == (before.exact == true ? size(before.ids) : reply.body.structuredContent.deletedCount)
    inverse:
      when: before.exact == true
      calls: [*put_back]
    examples: [{<<: *example, args: *scratch}]

  create-collection:
    <<: *write
    cannot_undo: The connection is not the preconfigured one, or the database is MongoDB's own.
    forceable: false
    reads: [*exists, *indexes, *count]
    inverse: {when: before.exists != null, calls: [*drop]}
    examples: [{args: *scratch}]

  rename-collection:
    <<: *write
    cannot_undo: It drops the collection that has the new name, or the connection is not the preconfigured one.
    forceable: false
    resources: *both_names
    reads: [*exists, *names]
    inverse:
      when: before.names != null && !(args.?dropTarget.orValue(false) && args.newName in before.names)
      calls: [*rename_back]
    examples: [{<<: *example, args: {<<: *scratch, newName: renamed}}]

  create-index:
    <<: *write
    cannot_undo: The collection does not exist yet, or the connection is not the preconfigured one.
    reads: [*exists, *indexes]
    inverse:
      when: before.indexes != null
      calls:
        - op: drop_new_index
          each: "[result.structuredContent.indexName].filter(name, !before.indexes.exists(i, i.name == name))"
          args: {<<: *here, name: "${{ item }}", definition: "${{ args.definition }}"}
    examples: [{<<: *example, args: {<<: *scratch, definition: [{type: classic, keys: {z: 1}}]}}]

  # The rest are only for inverses. No tool replaces a document, but $merge does, in its place and at once.
  put_back:
    <<: *write
    description: Store documents as they were.
    input:
      type: object
      required: [connectionId, database, collection, documents]
      properties: {<<: &place {connectionId: {type: string}, database: {type: string}, collection: {type: string}}, documents: {type: array}}
    reads:
      - <<: *snapshot
        name: documents
        call:
          tool: aggregate
          args:
            <<: *here
            responseBytesLimit: 4194304
            pipeline: [{$match: {_id: {$in: "${{ args.documents.map(d, d._id) }}"}}}, {$sort: {_id: 1}}, *marked, *gathered]
    call:
      tool: aggregate
      args:
        <<: *here
        pipeline:
          - $match: {_id: {$in: "${{ args.documents.map(d, d._id) }}"}}
          - $facet: {found: [{$count: all}]} # one document, whatever matched
          - $project: {document: {$literal: "${{ args.documents }}"}}
          - $unwind: $document
          - $replaceWith: $document
          - $merge: {into: "${{ args.collection }}", whenMatched: replace, whenNotMatched: insert}
    retry: safe
    inverse:
      restores: "false" # what a redo stores has not been confirmed as exact
      calls:
        - op: remove
          each: "[args.documents.map(d, d._id).filter(id, before.documents != null && !before.documents.exists(d, d._id == id))].filter(ids, size(ids) > 0)"
          args: {<<: *here, ids: "${{ item }}"}
        - *put_back

  remove:
    <<: *write
    description: Delete the documents that a step inserted.
    input: {type: object, required: [connectionId, database, collection, ids], properties: {<<: *place, ids: {type: array}}}
    reads: [*by_ids]
    call: {tool: delete-many, args: {<<: *here, filter: {_id: {$in: "${{ args.ids }}"}}}}
    retry: safe
    ensure: after.documents == null || size(after.documents) == 0
    inverse: {restores: "false", calls: [*put_back]}

  drop_new:
    <<: *write
    description: Drop a collection that a step created.
    reads: [*exists, *indexes]
    call: {tool: drop-collection}
    inverse: [{op: create-collection, args: *here}]

  rename_back:
    <<: *write
    description: Give a collection its earlier name.
    forceable: false
    resources: *both_names
    reads: [*exists, *names]
    call: {tool: rename-collection}
    inverse: [*rename_back]

  drop_new_index:
    <<: *write
    description: Drop an index that a step created.
    input: {type: object, required: [connectionId, database, collection, name, definition], properties: {<<: *place, name: {type: string}, definition: {type: array}}}
    reads: [*exists, *indexes]
    call: {tool: drop-index, args: {<<: *here, indexName: "${{ args.name }}", type: classic}}
    inverse: [{op: create-index, args: "${{ args }}"}]
