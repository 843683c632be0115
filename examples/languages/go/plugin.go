// Caps the sum of `amount`, denies what is private or destructive, and withholds confidential results.
// Four tools show data and lookups.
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
	// Customers is decoded in configure, so that a new column in the file does not refuse the policy.
	Customers json.RawMessage `json:"customers"`
	known     map[string]bool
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
	var rows []struct{ ID string }
	if settings.Customers != nil {
		if err := json.Unmarshal(settings.Customers, &rows); err != nil {
			return fmt.Errorf("`customers`: %w", err)
		}
	}
	settings.known = make(map[string]bool, len(rows))
	for _, row := range rows {
		settings.known[row.ID] = true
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
	switch call.Tool {
	case "crash":
		panic("boom")
	case "refund":
		return refund(text(call, "customer"), settings), nil
	case "export":
		return export(call, text(call, "customer"))
	case "read":
		return read(call, text(call, "path")), nil
	case "trade":
		return trade(call, text(call, "zone")), nil
	}
	return spend(call, settings)
}

func refund(customer string, settings *Settings) callgate.Verdict {
	if !settings.known[customer] {
		return callgate.Deny("unknown customer")
	}
	return callgate.Allow()
}

func export(call *callgate.Call, customer string) (callgate.Verdict, error) {
	response := call.Get("billing", "customers/"+callgate.PathSegment(customer))
	if response.Status != 200 {
		return callgate.Deny(fmt.Sprint("billing answered ", response.Status)), nil
	}
	var account struct{ Plan string }
	if err := json.Unmarshal(response.Body, &account); err != nil {
		return callgate.Verdict{}, err
	}
	var check struct{ Allowed bool }
	response = call.Post("billing", "checks", map[string]string{"plan": account.Plan})
	if json.Unmarshal(response.Body, &check) != nil || !check.Allowed {
		return callgate.Deny("the plan " + account.Plan + " has no exports"), nil
	}
	return callgate.Allow(), nil
}

func read(call *callgate.Call, path string) callgate.Verdict {
	resolved, ok := call.RealPath(path)
	if !ok {
		return callgate.Deny("the path cannot be resolved")
	}
	if strings.HasSuffix(resolved, "/.env") {
		return callgate.Deny(resolved + " is secret")
	}
	return callgate.Allow()
}

func trade(call *callgate.Call, zone string) callgate.Verdict {
	if now := call.LocalTime(zone); now.Weekday > 5 || now.Hour < 9 || now.Hour >= 17 {
		return callgate.Deny(fmt.Sprintf("closed on day %d at %d:%02d", now.Weekday, now.Hour, now.Minute))
	}
	return callgate.Allow()
}

func spend(call *callgate.Call, settings *Settings) (callgate.Verdict, error) {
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

// text gives a string argument, or "" for anything else.
func text(call *callgate.Call, name string) string {
	value, _, _ := callgate.Argument[string](call, name)
	return value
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
	if call.Tool == "export" {
		if call.Get("billing", "embargoes/"+callgate.PathSegment(text(call, "customer"))).Status != 404 {
			return callgate.Deny("embargoed"), nil
		}
	}
	return callgate.Allow(), nil
}

func init() {
	callgate.Register(callgate.Plugin[Settings]{
		Name:      "spend-cap",
		Version:   "1.0.0",
		Needs:     []callgate.Grant{callgate.GrantState, callgate.GrantRealPaths},
		Judges:    []callgate.Kind{callgate.KindTool, callgate.KindResource, callgate.KindPrompt},
		Configure: configure,
		Evaluate:  evaluate,
		Inspect:   inspect,
	})
}

func main() {}
