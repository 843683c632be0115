// Caps the sum of `amount`, denies what is private or destructive, and withholds confidential results.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"callgate"
)

// Settings is the plugin's `settings` in the policy file.
type Settings struct {
	Cap *int64 `json:"cap"`
}

type ledger struct {
	Spent int64 `json:"spent"`
}

type definition struct {
	Annotations struct {
		DestructiveHint bool `json:"destructiveHint"`
	} `json:"annotations"`
}

func configure(settings *Settings) error {
	if settings.Cap == nil {
		return errors.New("`cap` must be an integer")
	}
	// Using a type once here puts encoding/json's study of it in the snapshot.
	_, err := json.Marshal([]any{ledger{}, definition{}})
	return err
}

func evaluate(call *callgate.Call, settings *Settings) (callgate.Verdict, error) {
	if isPrivate(call) {
		return callgate.Deny(call.Name + " is private"), nil
	}
	if call.Kind != callgate.KindTool {
		return callgate.Allow(), nil
	}
	if isDestructive(call) {
		return callgate.Deny(call.Name + " is destructive"), nil
	}
	if call.Tool == "crash" {
		panic("boom")
	}
	amount, found, err := callgate.Argument[int64](call, "amount")
	if err != nil || amount < 0 {
		return callgate.Deny("amount must be a whole number"), nil
	}
	if !found {
		return callgate.Allow(), nil
	}
	state, err := callgate.State[ledger](call)
	if err != nil {
		return callgate.Verdict{}, err
	}
	if limit := *settings.Cap; state.Spent > limit || amount > limit-state.Spent {
		return callgate.Deny(fmt.Sprintf("over the cap of %d for %s", limit, call.Tool)), nil
	}
	return callgate.Allow().WithState(ledger{Spent: state.Spent + amount}), nil
}

func isPrivate(call *callgate.Call) bool {
	if call.Kind == callgate.KindResource {
		return strings.HasPrefix(call.Name, "ledger://private/")
	}
	return call.Kind == callgate.KindPrompt && call.Name == "payroll"
}

func isDestructive(call *callgate.Call) bool {
	var tool definition
	return json.Unmarshal(call.Definition, &tool) == nil && tool.Annotations.DestructiveHint
}

func inspect(call *callgate.Call, _ *Settings) (callgate.Verdict, error) {
	if call.Kind == callgate.KindTool && bytes.Contains(call.Result, []byte("CONFIDENTIAL")) {
		return callgate.Deny("confidential"), nil
	}
	return callgate.Allow(), nil
}

func init() {
	callgate.Register(callgate.Plugin[Settings]{
		Name:      "spend-cap",
		Version:   "1.0.0",
		Needs:     []callgate.Grant{callgate.GrantState},
		Judges:    []callgate.Kind{callgate.KindTool, callgate.KindResource, callgate.KindPrompt},
		Configure: configure,
		Evaluate:  evaluate,
		Inspect:   inspect,
	})
}

func main() {}
