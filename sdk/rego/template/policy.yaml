version: "1"
default: allow

plugins:
  - name: my-plugin
    path: rules.rego
    settings: {ceiling: 5000}
