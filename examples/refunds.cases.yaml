# callgate test -c examples/refunds.yaml examples/refunds.cases.yaml
- name: listing is free
  tool: list_charges
  expect: allow

- name: other tools are not listed
  tool: delete_customer
  expect: unlisted

- name: only dollars
  tool: create_refund
  arguments: {amount: 100, currency: jpy}
  expect: {decision: deny, rule: dollars only}

- name: a cent over the ceiling
  tool: create_refund
  arguments: {amount: 5001, currency: usd}
  expect: {code: denied, rule: refund-ceiling}

# Ten refunds of $50 use up the day's budget.
- &largest
  tool: create_refund
  arguments: {amount: 5000, currency: usd}
  expect: allow
- *largest
- *largest
- *largest
- *largest
- *largest
- *largest
- *largest
- *largest
- *largest

- name: another caller has no budget of its own
  tool: create_refund
  arguments: {amount: 1, currency: usd}
  caller: ana
  expect: {code: rate_limited, rule: daily budget}

- name: the budget is back the next day
  advance: 25h
  <<: *largest
