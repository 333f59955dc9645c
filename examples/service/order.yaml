# The second step asks for more than is left, so the first is taken back.
steps:
  - {op: stock.reserve, args: {count: 4}}
  - {op: stock.reserve, args: {count: 7}}
