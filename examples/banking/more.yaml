key: more
steps:
  - op: records.create
    args: {collection: transfers, id: more, value: {from: acct-1, to: landlord, amount: 30.00}}
