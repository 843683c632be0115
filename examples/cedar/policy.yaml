# yaml-language-server: $schema=../../docs/policy.schema.json
#
# Try it without a server:
#   callgate test -c examples/cedar/policy.yaml examples/cedar/cases.yaml
version: "1"
description: A support desk's Cedar policies decide who may refund how much
default: allow

plugins:
  - path: support.cedar
    data: {entities: entities.json, schema: support.cedarschema}
