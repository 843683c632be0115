# yaml-language-server: $schema=../docs/policy.schema.json
#
# A billing service decides which customers may export. It answers GET customers/ID/plan with
# {"features": ["exports"]}. Set BILLING_URL and BILLING_TOKEN, or try the policy with no service:
#   callgate test -c examples/entitlements.yaml examples/entitlements.cases.yaml
version: "1"
description: Exports only for customers whose plan includes them
default: deny

tools:
  "list_*": {}
  export_report: {}

plugins:
  # Built from examples/plugins/entitlement.
  - path: ../plugins/dist/entitlement.wasm
    tools: [export_report]
    settings: {feature: exports}
    services:
      billing:
        url: "${BILLING_URL}"
        headers: {Authorization: "Bearer ${BILLING_TOKEN}"}
        timeout: 2s
        # A change of plan takes up to a minute to apply.
        cache: 60s
