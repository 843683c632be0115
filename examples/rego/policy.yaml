# yaml-language-server: $schema=../../docs/policy.schema.json
#
# Try it without a server:
#   callgate test -c examples/rego/policy.yaml examples/rego/cases.yaml
version: "1"
description: A support desk's Rego file decides who may refund how much, and when
default: allow

plugins:
  - path: support.rego
    data: {customers: customers.csv}
    settings:
      ceilings: {team: 5000, enterprise: 50000}
