package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"callgate"
)

func exportCall(plan string) *callgate.Call {
	call := callgate.Call{Kind: callgate.KindTool, Name: "export", Tool: "export"}
	call.Arguments = map[string]json.RawMessage{"customer": []byte(`"a b"`)}
	call.Found = map[string]json.RawMessage{
		"billing/customers/a%20b":       fmt.Appendf(nil, `{"status": 200, "body": {"plan": %q}}`, plan),
		"billing/checks":                []byte(`{"status": 200, "body": {"allowed": false}}`),
		`billing/checks {"plan":"R&D"}`: []byte(`{"status": 200, "body": {"allowed": true}}`),
	}
	return &call
}

func TestBillingDecidesAnExport(t *testing.T) {
	for plan, want := range map[string]callgate.Decision{"R&D": callgate.Allowed, "free": callgate.Denied} {
		verdict, err := evaluate(exportCall(plan), &Settings{})
		if err != nil || verdict.Decision != want {
			t.Errorf("%s: got %q, %v; want %q", plan, verdict.Decision, err, want)
		}
	}
}

func TestAnUnansweredLookupNamesItsKey(t *testing.T) {
	defer func() {
		if message := fmt.Sprint(recover()); !strings.Contains(message, "billing/embargoes/a%20b") {
			t.Errorf("got the panic %q", message)
		}
	}()
	inspect(exportCall("free"), &Settings{})
}
