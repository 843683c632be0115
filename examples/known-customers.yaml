# yaml-language-server: $schema=../docs/policy.schema.json
#
# Replace customers.csv at any time, and a running Callgate follows it. Try it without a server:
#   callgate check -c examples/known-customers.yaml create_refund '{"customer": "cus_1002"}' --time 2026-03-02T10:00:00-05:00
version: "1"
description: Refunds only for the customers in a CSV file, and without a person only in business hours
default: deny
timezone: America/New_York

tools:
  "list_*": {}
  create_refund:
    rules:
      - name: known customers
        conditions: [{path: args.customer, op: in, value_from: customers.csv, column: customer_id}]
        reason: Refunds are only for current customers
      - name: business hours
        conditions:
          - {path: time.weekday, op: between, value: [mon, fri]}
          - {path: time.of_day, op: between, value: ["09:00", "17:00"]}
        otherwise: require_approval
        reason: Outside business hours, a refund needs a person
