version: "1"
description: |
  Two servers.
servers:
  shop: {command: shop, args: [-v], env: {TOKEN: "${TOKEN}"}}
  docs: {url: "https://docs.example/mcp", headers: {X-Key: k}, forward_headers: [X-Team]}
callers:
  bot: {token: "${BOT}", groups: [staff]}
auth:
  jwt: {issuer: "https://id.example", audience: gate, jwks: keys.json}
categories:
  financial: &ask {action: require_approval}
  destructive: *ask
plugins:
  - {builtin: shell-guard, settings: {allow: [ls]}}
  - {name: own, path: own.wasm, may: [state], state: {per: caller, ttl: 1h}, budget: {time_ms: 50}}
approvals: {timeout: 10m, hold: 5s, approvers: ["group:finance"]}
audit: {arguments: [args.amount], keep: 30d}
