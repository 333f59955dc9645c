targets:
  stock: {type: nats, prefix: services.stock}

capabilities:
  stock.reserve:
    class: compensable
    input: &count {type: object, required: [count], properties: {count: {type: integer, minimum: 1, maximum: 1000}}}
    call: {subject: reserve, body: {count: "${{ args.count }}"}}
    retry: safe # the service remembers each key
    inverse:
      - {op: stock.release, args: {count: "${{ args.count }}"}}
  stock.release:
    class: compensable
    input: *count
    call: {subject: release, body: {count: "${{ args.count }}"}}
    retry: safe
    inverse:
      - {op: stock.reserve, args: {count: "${{ args.count }}"}}

agents:
  default: {may: [stock.reserve]}
