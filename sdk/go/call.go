package callgate

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Call is one request to judge, and who made it.
type Call struct {
	ID   string `json:"call_id"`
	Kind Kind   `json:"kind"`
	// Name is the tool's or prompt's name, the resource's URI, or the notification's method.
	Name string `json:"name"`
	// Tool is the policy's name for the tool, and ServerTool the server's own.
	// Both are empty unless Kind is KindTool.
	Tool       string `json:"tool"`
	ServerTool string `json:"server_tool"`
	// Definition is the tool as its server lists it. It is nil if that is not known.
	Definition json.RawMessage `json:"definition"`
	// Server is the server's alias. It and Category are empty when there is none.
	Server   string `json:"server"`
	Category string `json:"category"`
	// Session is a label, never the session id itself.
	Session string `json:"session"`
	Caller  Caller `json:"caller"`
	TimeMS  int64  `json:"time_ms"`
	// Arguments are best read with Argument, which also finds other spellings of a name.
	Arguments map[string]json.RawMessage `json:"arguments"`
	// State is what this plugin last stored, or null.
	State json.RawMessage `json:"state"`
	// In Inspect, one of Result and Error holds the server's answer.
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
	// Found holds the answers to lookups. A test sets them by name: `SERVICE/PATH`, `real_path:PATH` or
	// `local_time:ZONE`. To tell POST requests apart, it adds a space and the compact body.
	Found map[string]json.RawMessage `json:"found"`
}

// Kind says what a call is about.
type Kind string

// The kinds of call. Only Inspect receives notifications.
const (
	KindTool         Kind = "tool"
	KindResource     Kind = "resource"
	KindPrompt       Kind = "prompt"
	KindNotification Kind = "notification"
)

// Caller is who made a call.
type Caller struct {
	ID     string          `json:"id"`
	Groups []string        `json:"groups"`
	Claims json.RawMessage `json:"claims"`
}

// Argument decodes one top-level argument. When it is absent or null, found is false.
//
// It is found as a lenient server would find it: in any case, and with anything after a NUL
// ignored. Two such spellings in one call are an error.
func Argument[T any](call *Call, name string) (value T, found bool, err error) {
	var text json.RawMessage
	for key, candidate := range call.Arguments {
		if key, _, _ = strings.Cut(key, "\x00"); !strings.EqualFold(key, name) {
			continue
		}
		if text != nil {
			return value, false, fmt.Errorf("argument `%s` is given under more than one spelling", name)
		}
		text = candidate
	}
	if text == nil || string(text) == "null" {
		return value, false, nil
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return value, false, fmt.Errorf("argument `%s`: %w", name, err)
	}
	return value, true, nil
}

// State decodes what this plugin last stored. Before that, it gives T's zero value.
func State[T any](call *Call) (state T, err error) {
	if call.State != nil {
		err = json.Unmarshal(call.State, &state)
	}
	return state, err
}

// parseCall decodes a hook's input. An input with no kind is a tool call.
func parseCall(input []byte) (*Call, error) {
	call := &Call{Kind: KindTool}
	if err := json.Unmarshal(input, call); err != nil {
		return nil, fmt.Errorf("cannot read the call: %w", err)
	}
	if call.Name == "" {
		call.Name = call.Tool
	}
	if string(call.Definition) == "null" {
		call.Definition = nil
	}
	return call, nil
}
