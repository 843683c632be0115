version: "1"
default: deny

tools:
  run_command: {}
  send_email:
    rate_limit: {max: 2, window: 60}

plugins:
  - builtin: shell-guard
    tools: [run_command]
    settings: {allow: [ls, "git status"]}
  - path: freeze.wat
