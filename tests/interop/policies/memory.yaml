# The memory server offers its whole graph twice: from a tool, and as a resource.
version: "1"
default: deny
tools:
  read_graph: {}
  search_nodes: {}
resources:
  "memory://knowledge-graph": {}
plugins:
  - builtin: redact-secrets
