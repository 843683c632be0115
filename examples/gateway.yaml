# yaml-language-server: $schema=../docs/policy.schema.json
#
# Two servers behind one URL: run-command-mcp on stdio, and docker-mcp-server on HTTP.
# Put your own folder in place of /srv/project, set the three tokens, and start it:
#   callgate -c examples/gateway.yaml --port 8080
# Or try it with no server and no token:
#   callgate check -c examples/gateway.yaml shell__run_command '{"command": "git status"}' \
#     --caller '{"id": "ann", "groups": ["developers"]}'
version: "1"
description: Look around on the host, and do the work in a container
default: deny

servers:
  shell:
    command: node
    args: [/opt/run-command-mcp/index.js]
    cwd: /srv/project
  docker:
    url: http://127.0.0.1:3000/
    # Only Callgate has this token, so no client can go around the policy.
    headers: {Authorization: "Bearer ${DOCKER_TOKEN}"}

# A client sends its own token, as `Authorization: Bearer ...`.
callers:
  ann: {token: "${ANN_TOKEN}", groups: [developers]}
  review-bot: {token: "${REVIEW_BOT_TOKEN}", groups: [automation]}

# Commands on the host are short, so nothing there needs to run in the background.
hide: [shell__start_command, shell__get_command_output, "shell__*_process*"]

tools:
  # Every caller may read in the container.
  "docker__file_{ls,glob,grep,read}": {}

  # Only developers may change it. For other callers these entries are not there, so `default` denies.
  "docker__file_{write,edit}":
    for: ["group:developers"]
  "docker__{execute_command,check_process,send_input}":
    for: ["group:developers"]

  shell__run_command:
    for: ["group:developers"]
    rules:
      - name: a minute at most
        conditions:
          # In milliseconds. Zero could mean no timeout at all.
          - {path: args.timeout, op: gt, value: 0, optional: true}
          - {path: args.timeout, op: lte, value: 60000, optional: true}
        reason: Commands on the host get a minute. Run longer ones in the container

  # One budget across both servers. Per caller, so that a new session does not bring a new one.
  "*":
    rules:
      - name: overall
        rate_limit: {max: 300, window: 1m, per: caller}

plugins:
  # The host has no sandbox, so it runs only programs that report. In the container any command may run.
  - builtin: shell-guard
    tools: [shell__run_command]
    settings:
      allow: [ls, pwd, df, uptime, "git status"]

  # This sees the path that a file tool is given: not a command, nor the files that a search opens.
  - builtin: path-guard
    tools: ["docker__file_*"]
    settings:
      roots: [/app/workspace]
      base: /app/workspace
