# yaml-language-server: $schema=../docs/policy.schema.json
#
# Amounts are in cents. Try it without a server:
#   callgate check -c examples/refunds.yaml create_refund '{"amount": 9000, "currency": "usd"}'
version: "1"
description: Refunds of up to $50 each, and $500 in any 24 hours
default: deny

tools:
  "list_*": {}
  create_refund:
    rules:
      - name: dollars only
        conditions: [{path: args.currency, op: eq, value: usd}]
        reason: Refunds in other currencies need a person
      # Global, so that a new session does not bring a new budget.
      - name: daily budget
        rate_limit: {max: 50000, window: 1d, per: global, cost: args.amount}

plugins:
  # Built from examples/plugins/refund-ceiling.
  - path: ../plugins/dist/refund-ceiling.wasm
    tools: [create_refund]
    settings: {ceiling: 5000}
    budget: {time_ms: 100, memory_mb: 16}
