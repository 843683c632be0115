// A Callgate plugin that caps the sum of `amount` over calls, and withholds confidential results.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"callgate"
)

// Settings is the plugin's `settings` in the policy file.
type Settings struct {
	Cap *int64 `json:"cap"`
}

type ledger struct {
	Spent int64 `json:"spent"`
}

func configure(settings *Settings) error {
	if settings.Cap == nil {
		return errors.New("`cap` must be an integer")
	}
	// Using a type once here puts encoding/json's study of it in the snapshot.
	_, err := json.Marshal(ledger{})
	return err
}

func evaluate(call *callgate.Call, settings *Settings) (callgate.Verdict, error) {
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

func inspect(call *callgate.Call, _ *Settings) (callgate.Verdict, error) {
	if bytes.Contains(call.Result, []byte("CONFIDENTIAL")) {
		return callgate.Deny("confidential"), nil
	}
	return callgate.Allow(), nil
}

func init() {
	callgate.Register(callgate.Plugin[Settings]{
		Name:      "spend-cap",
		Version:   "1.0.0",
		Needs:     []callgate.Grant{callgate.GrantState},
		Configure: configure,
		Evaluate:  evaluate,
		Inspect:   inspect,
	})
}

func main() {}
