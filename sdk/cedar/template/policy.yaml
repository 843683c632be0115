version: "1"
default: allow

plugins:
  - name: my-plugin
    path: rules.cedar
