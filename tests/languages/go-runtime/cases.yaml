- name: time.LoadLocation knows a zone
  time: 2026-03-08T14:30:00Z
  tool: zone
  expect: {decision: deny, reason: "Sun 10:30 EDT"}

- name: a call does not collect what configure left
  tool: allocate
  expect: {decision: deny, reason: "collections: 0"}

- name: a goroutine can make a lookup
  tool: goroutine
  expect: {decision: deny, reason: hour 23}

- name: recover cannot turn a lookup into a verdict
  tool: recover
  expect: {decision: deny, reason: hour 23}
