# callgate test -c policy.yaml cases.yaml
- name: a small refund
  tool: create_refund
  arguments: {amount: 1000}
  expect: allow

- name: a price may have cents
  tool: create_refund
  arguments: {amount: 19.99}
  expect: allow

- name: a large refund waits for a person
  tool: create_refund
  arguments: {amount: 1000.01}
  expect: require_approval

- name: finance needs no approval
  tool: create_refund
  arguments: {amount: 5000}
  caller: {id: ana, groups: [finance]}
  expect: allow

- name: nobody goes over the ceiling
  tool: create_refund
  arguments: {amount: 5001}
  caller: {id: ana, groups: [finance]}
  expect: {decision: deny, reason: at most 5000}

- name: an amount must be a number
  tool: create_refund
  arguments: {amount: "9000"}
  expect: {decision: deny, reason: cannot be evaluated}

- name: other tools pass
  tool: list_charges
  expect: allow
