version: "1"
tools:
  echo: { action: require_approval }
approvals: { ask_client: true }
