# The tests set the variables. `local` is a child on stdio; `remote` is on HTTP and wants its own token.
version: "1"
default: deny
servers:
  local: { command: "${LOCAL_PROGRAM}", args: ["${LOCAL_SCRIPT}"] }
  remote: { url: "${REMOTE_URL}", headers: { Authorization: "Bearer ${SERVER_TOKEN}" } }
callers:
  ada: { token: "${CALLER_TOKEN}" }
hide: [remote__shutdown]
tools:
  local__echo: {}
  local__interview: {}
  remote__count: {}
  remote__interview: {}
  remote__echo:
    rules:
      - name: short messages
        conditions: [{ path: args.message, op: regex, value: "^.{0,10}$" }]
