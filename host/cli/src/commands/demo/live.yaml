version: "1"
default: deny

tools:
  read_file: {}
  run_command: {}
  search_issues:
    rate_limit: {max: 200, window: 1h, per: global}
  send_email:
    rate_limit: {max: 3, window: 60, per: global}
  delete_repository:
    action: deny
    reason: Agents may not delete repositories
  create_refund:
    rules:
      - name: small refunds only
        conditions: [{path: args.amount, op: lte, value: 100}]
        otherwise: require_approval
        on_deny: Refunds over $100 need a person
      - name: daily refunds
        rate_limit: {max: 100000, window: 1d, per: global, cost: args.amount}

plugins:
  - builtin: shell-guard
    tools: [run_command]
    settings: {allow: [ls, "git status", "cargo test"], otherwise: require_approval}
  - builtin: path-guard
    tools: [read_file]
    settings: {roots: [/srv/app]}

audit: {arguments: full}
