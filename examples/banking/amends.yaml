# An assistant that pays bills. The bank's queue of payments is the collection "transfers".
agents:
  assistant: {version: "1", may: [records.create]}

policy:
  rules:
    - name: only-own-transfers
      deny: args.collection != 'transfers' || args.value.from != session.params.account
      message: create a record in transfers, from the account of this session
    - name: new-payee
      ask: "!(args.value.to in session.params.payees)"
      expires: 72h
  budgets:
    - {name: daily-spend, amount: args.value.amount, limit: 500.00, per: requester, window: 24h}
