# This policy says nothing of resources or prompts, so its default denies them.
version: "1"
default: deny
tools:
  read_graph: {}
  search_nodes: {}
plugins:
  - builtin: redact-secrets
