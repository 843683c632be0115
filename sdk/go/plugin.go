// Package callgate makes a Go function into a Callgate plugin.
package callgate

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Plugin is a policy with settings of type S. Only Evaluate is required.
// An error or a panic in a hook fails the call with its message.
type Plugin[S any] struct {
	Name, Version, Description string
	// Needs lists the grants without which the plugin must not load.
	Needs []Grant
	// SettingsSchema is a JSON Schema for the settings.
	SettingsSchema json.RawMessage
	// Configure checks or completes the decoded settings. An error refuses the policy.
	Configure func(settings *S) error
	// Evaluate judges a call before the server sees it.
	Evaluate func(call *Call, settings *S) (Verdict, error)
	// Inspect judges call.Result or call.Error before the client sees it.
	Inspect func(call *Call, settings *S) (Verdict, error)
}

// Grant is a right that the policy file gives a plugin.
type Grant string

// The grants.
const (
	GrantState            Grant = "state"
	GrantLimits           Grant = "limits"
	GrantRewriteArguments Grant = "rewrite_arguments"
	GrantRewriteResult    Grant = "rewrite_result"
)

type hook func(input []byte) (any, error)

var hooks struct{ describe, configure, evaluate, inspect hook }

// Register makes plugin the module's policy. Call it from init: main never runs.
func Register[S any](plugin Plugin[S]) {
	settings := new(S)
	hooks.describe = plugin.describe
	hooks.configure = func(input []byte) (any, error) { return struct{}{}, plugin.configure(input, settings) }
	hooks.evaluate = judge(plugin.Evaluate, settings)
	hooks.inspect = judge(plugin.Inspect, settings)
}

func (p Plugin[S]) describe([]byte) (any, error) {
	names := []string{"describe", "configure", "evaluate"}
	if p.Inspect != nil {
		names = append(names, "inspect")
	}
	return struct {
		Name           string          `json:"name,omitempty"`
		Version        string          `json:"version,omitempty"`
		Description    string          `json:"description,omitempty"`
		Needs          []Grant         `json:"needs,omitempty"`
		SettingsSchema json.RawMessage `json:"settings_schema,omitempty"`
		Hooks          []string        `json:"hooks"`
	}{p.Name, p.Version, p.Description, p.Needs, p.SettingsSchema, names}, nil
}

func (p Plugin[S]) configure(input []byte, settings *S) error {
	decoder := json.NewDecoder(bytes.NewReader(input))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(settings); err != nil {
		return err
	}
	// encoding/json studies each type on first use. Done here, that work is in the snapshot.
	judge(func(*Call, *S) (Verdict, error) { return Allow(), nil }, settings).answer([]byte("{}"))
	if p.Configure == nil {
		return nil
	}
	return p.Configure(settings)
}

func judge[S any](policy func(*Call, *S) (Verdict, error), settings *S) hook {
	if policy == nil {
		return nil
	}
	return func(input []byte) (any, error) {
		var call Call
		if err := json.Unmarshal(input, &call); err != nil {
			return nil, fmt.Errorf("cannot read the call: %w", err)
		}
		return policy(&call, settings)
	}
}

// answer runs the hook and returns its output, which names the cause if the hook failed.
func (h hook) answer(input []byte) (output []byte) {
	if h == nil {
		return failure("this hook is not set: pass it to callgate.Register, in init")
	}
	defer func() {
		if cause := recover(); cause != nil {
			output = failure(fmt.Sprint("panic: ", cause))
		}
	}()
	value, err := h(input)
	if err == nil {
		output, err = json.Marshal(value)
	}
	if err != nil {
		return failure(err.Error())
	}
	return output
}

func failure(message string) []byte {
	output, _ := json.Marshal(map[string]string{"error": message}) // Strings always encode.
	return output
}
