# Replaces a new project's own policy, once tests/run has put the example in place of the starter plugin.
version: "1"

plugins:
  - path: spend-cap.wasm
    settings: {cap: 100}
    may: [state, real_paths]
