version: "1"
default: deny
hide_denied: true
methods: ["shop/*"]
prompts:
  pay: {for: ["group:finance"]}
resources:
  "file:///srv/{docs,wiki}/*": {rate_limit: {max: 9, window: 60, per: [name]}}
  "https://*.example.com/*": {action: require_approval}
  "*":
    rules: [{when: [{path: name, op: regex, value: "[.]env$"}], action: deny}]
#call
{"uri": "FILE:///srv/docs/a/%2e%2e/b.md?page=2#top"}
