version: "1"
default: deny
resources:
  "note://welcome": {}
prompts:
  simple-prompt: {}
