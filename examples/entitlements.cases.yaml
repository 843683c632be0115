- name: the plan includes exports
  tool: export_report
  arguments: {customer: cus_1}
  found:
    billing/customers/cus_1/plan: {status: 200, body: {features: [exports]}}
  expect: allow

- name: the plan does not
  tool: export_report
  arguments: {customer: cus_2}
  found:
    billing/customers/cus_2/plan: {status: 200, body: {features: []}}
  expect: {decision: deny, reason: does not include exports}

- name: billing does not answer
  tool: export_report
  arguments: {customer: cus_1}
  found:
    billing/customers/cus_1/plan: {error: it did not answer in time}
  expect: {code: plugin_failed}
