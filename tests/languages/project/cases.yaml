# `plugin build` runs these on the example in each language. The full table is in test_languages.py.
- {tool: pay, arguments: {amount: 60}, expect: allow}
- {tool: pay, arguments: {amount: 60}, expect: {code: denied, reason: over the cap}}
- {tool: crash, expect: plugin_failed}
