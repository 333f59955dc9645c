key: rent
steps:
  - op: records.create
    args: {collection: transfers, id: rent, value: {from: acct-1, to: landlord, amount: 450.10}}
