# `echo` only repeats its message, so no command is ever run.
version: "1"
plugins:
  - name: commands
    path: shell-guard.wasm
    tools: [echo]
    settings: { argument: message, allow: [ls] }
