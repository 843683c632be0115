# For the everything server and the modern one: each has `echo` and a tool hidden here.
version: "1"
hide: ["get-tiny-*", shutdown]
resources: deny
prompts: deny
tools:
  echo:
    rules:
      - name: short messages
        conditions: [{ path: args.message, op: regex, value: "^.{0,10}$" }]
        on_deny: Ten characters at most
