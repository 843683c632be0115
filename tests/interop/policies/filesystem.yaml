# The tests put their own folder in place of FOLDER.
version: "1"
default: deny
tools:
  read_text_file: {}
  write_file:
    rate_limit: { max: 2, window: 1h }
plugins:
  - name: paths
    path: path-guard.wasm
    settings: { roots: ["FOLDER/files/public"] }
