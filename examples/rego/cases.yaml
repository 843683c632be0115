- name: support refunds up to the plan's ceiling
  time: 2026-03-06T23:30:00-05:00
  tool: create_refund
  arguments: {customer: cus_1002, amount: 5000}
  caller: {id: ana, groups: [support]}
  expect: allow

- name: and no more
  tool: create_refund
  arguments: {customer: cus_1002, amount: 5001}
  caller: {id: ana, groups: [support]}
  expect: {decision: deny, reason: ceiling is 5000}

- name: only for listed customers
  tool: create_refund
  arguments: {customer: cus_9999, amount: 1}
  caller: {id: ana, groups: [support]}
  expect: {decision: deny, reason: listed customers}

- name: a refund names its amount
  tool: create_refund
  arguments: {customer: cus_1002}
  caller: {id: ana, groups: [support]}
  expect: {decision: deny, reason: needs an amount}

- name: others may not refund
  tool: create_refund
  arguments: {customer: cus_1001, amount: 1}
  expect: {decision: deny, reason: is not true}

- name: anyone may list
  tool: list_charges
  expect: allow

- name: the weekend begins at midnight in New York
  advance: 30m
  tool: create_refund
  arguments: {customer: cus_1001, amount: 50000}
  caller: {id: ana, groups: [support]}
  expect: require_approval
