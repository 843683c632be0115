package main

import (
	"encoding/json"
	"testing"

	"callgate"
)

func TestDeniesOnlyRecursiveRemoval(t *testing.T) {
	cases := map[string]callgate.Decision{`"rm -rf build"`: callgate.Denied, `"ls"`: callgate.Allowed}
	for command, want := range cases {
		call := callgate.Call{Kind: callgate.KindTool, Name: "run", Tool: "run"}
		call.Arguments = map[string]json.RawMessage{"command": []byte(command)}
		verdict, err := evaluate(&call, &Settings{})
		if err != nil || verdict.Decision != want {
			t.Errorf("%s: got %q, %v; want %q", command, verdict.Decision, err, want)
		}
	}
}
