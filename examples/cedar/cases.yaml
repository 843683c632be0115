- name: support is part of the staff
  tool: list_charges
  caller: &ana {id: ana, groups: [support]}
  expect: allow

- name: a stranger may not read
  tool: list_charges
  expect: {decision: deny, reason: no `permit`}

- name: a refund within the caller's limit
  tool: create_refund
  arguments: {customer: cus_7, amount: 50}
  caller: *ana
  expect: allow

- name: a cent over the limit waits for a person
  tool: create_refund
  arguments: {customer: cus_7, amount: 50.01}
  caller: *ana
  expect: {decision: require_approval, reason: own limit}

- name: no approval helps a caller outside support
  tool: create_refund
  arguments: {customer: cus_7, amount: 50.01}
  caller: {id: bo, groups: [staff]}
  expect: {decision: deny, reason: no `permit`}

- name: a frozen customer gets no refund
  tool: create_refund
  arguments: {customer: cus_13, amount: 1}
  caller: *ana
  expect: {decision: deny, reason: frozen}

- name: another spelling does not hide an argument
  tool: create_refund
  arguments: {Customer: cus_13, amount: 1}
  caller: *ana
  expect: {decision: deny, reason: look-alike of `customer`}
