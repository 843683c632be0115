// A Callgate plugin that stops `rm -rf`.
package main

import (
	"strings"

	"callgate"
)

// Settings is the plugin's `settings` in the policy file.
type Settings struct{}

func evaluate(call *callgate.Call, _ *Settings) (callgate.Verdict, error) {
	command, _, err := callgate.Argument[string](call, "command")
	if err != nil {
		return callgate.Deny(err.Error()), nil
	}
	if strings.Contains(command, "rm -rf") {
		return callgate.Deny("rm -rf is not allowed"), nil
	}
	return callgate.Allow(), nil
}

func init() {
	callgate.Register(callgate.Plugin[Settings]{Name: "my-plugin", Version: "0.1.0", Evaluate: evaluate})
}

// Go demands a main, but Callgate never runs it.
func main() {}
