# yaml-language-server: $schema=../docs/policy.schema.json
#
# Put your own folder in place of /srv/project, in this command and under `settings`:
#   callgate -c examples/filesystem.yaml -- npx -y @modelcontextprotocol/server-filesystem /srv/project
version: "1"
description: Read a project freely, change it slowly, and leave its secrets alone
default: deny
hide: [move_file]

tools:
  "{read,list}_*": {}
  directory_tree: {}
  get_file_info: {}
  search_files: {}
  # A glob is one pool: the three tools share these ten calls.
  "{write_file,edit_file,create_directory}":
    rate_limit: {max: 10, window: 60}

plugins:
  - builtin: path-guard
    settings:
      roots: [/srv/project]
      # On top of the built-in list of keys, tokens and .env files.
      deny: [.git]
