key: gift
steps:
  - op: records.create
    args: {collection: transfers, id: gift, value: {from: acct-1, to: stranger, amount: 20.00}}
