// Package callgate makes a Go function into a Callgate plugin.
package callgate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

// Plugin is a policy with settings of type S. Only Evaluate is required.
// An error or a panic in a hook fails the call with its message.
type Plugin[S any] struct {
	Name, Version, Description string
	// Needs lists the grants without which the plugin must not load.
	Needs []Grant
	// SettingsSchema is a JSON Schema for the settings.
	SettingsSchema json.RawMessage
	// Judges lists the kinds of call that the hooks receive. The default is tools alone.
	Judges []Kind
	// StatePer is the default for `state.per` in the plugin's policy entry: PerSession or PerCaller.
	StatePer Per
	// MustSee returns what that entry must cover, given the settings.
	MustSee func(settings *S) MustSee
	// Configure checks or completes the decoded settings. An error refuses the policy.
	Configure func(settings *S) error
	// Evaluate judges a call before the server sees it.
	Evaluate func(call *Call, settings *S) (Verdict, error)
	// Inspect judges call.Result or call.Error before the client sees it.
	Inspect func(call *Call, settings *S) (Verdict, error)
}

// MustSee holds tool names and resource URIs. A policy that keeps one of them from the plugin is refused.
type MustSee struct {
	Tools     []string `json:"tools,omitempty"`
	Resources []string `json:"resources,omitempty"`
}

// Grant is a right that the policy file gives a plugin.
type Grant string

// The grants.
const (
	GrantState            Grant = "state"
	GrantLimits           Grant = "limits"
	GrantRewriteArguments Grant = "rewrite_arguments"
	GrantRewriteResult    Grant = "rewrite_result"
	GrantRealPaths        Grant = "real_paths"
)

type hook func(input []byte) (any, error)

var hooks struct{ describe, configure, evaluate, inspect hook }

// Register makes plugin the module's policy. Call it from init: main never runs.
func Register[S any](plugin Plugin[S]) {
	settings := new(S)
	// This stays nil for `callgate plugin inspect`, which asks for the description without any settings.
	var mustSee *MustSee
	hooks.describe = func([]byte) (any, error) { return plugin.describe(mustSee), nil }
	hooks.configure = func(input []byte) (any, error) {
		err := plugin.configure(input, settings)
		if err == nil && plugin.MustSee != nil {
			required := plugin.MustSee(settings)
			mustSee = &required
		}
		return struct{}{}, err
	}
	hooks.evaluate = judge(plugin.Evaluate, settings)
	hooks.inspect = judge(plugin.Inspect, settings)
}

func (p Plugin[S]) describe(mustSee *MustSee) any {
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
		Judges         []Kind          `json:"judges,omitempty"`
		StatePer       Per             `json:"state_per,omitempty"`
		MustSee        *MustSee        `json:"must_see,omitempty"`
	}{p.Name, p.Version, p.Description, p.Needs, p.SettingsSchema, names, p.Judges, p.StatePer, mustSee}
}

func (p Plugin[S]) configure(input []byte, settings *S) error {
	decoder := json.NewDecoder(bytes.NewReader(input))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(settings); err != nil {
		return err
	}
	if p.Configure != nil {
		if err := p.Configure(settings); err != nil {
			return err
		}
	}
	// If a collection were due or under way in the snapshot, every call would pay to scan the settings.
	runtime.GC()
	// encoding/json studies each type on first use. Done here, that work is in the snapshot.
	compact([]any{Response{}, LocalTime{}, realPath{}, map[string]any{}})
	judge(func(*Call, *S) (Verdict, error) { return Allow(), nil }, settings).answer([]byte("{}"))
	return nil
}

func judge[S any](policy func(*Call, *S) (Verdict, error), settings *S) hook {
	if policy == nil {
		return nil
	}
	return func(input []byte) (any, error) {
		call, err := parseCall(input)
		if err != nil {
			return nil, err
		}
		return policy(call, settings)
	}
}

// answer runs the hook and returns its output, which names the cause if the hook failed.
func (h hook) answer(input []byte) (output []byte) {
	if h == nil {
		return failure("this hook is not set: pass it to callgate.Register, in init")
	}
	defer func() {
		if cause := recover(); cause != nil {
			output = failure(fmt.Sprintf("panic: %v%s", cause, placeOfPanic()))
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

// placeOfPanic gives the innermost file and line of the author's module on the stack, in brackets.
// `callgate plugin build` uses -trimpath, which starts each file's name with its module's.
func placeOfPanic() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	counters := make([]uintptr, 64)
	frames := runtime.CallersFrames(counters[:runtime.Callers(0, counters)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if file, isAuthors := strings.CutPrefix(frame.File, build.Main.Path+"/"); isAuthors {
			return fmt.Sprintf(" (%s:%d)", file, frame.Line)
		}
	}
	return ""
}

func failure(message string) []byte {
	output, _ := json.Marshal(map[string]string{"error": message}) // Strings always encode.
	return output
}
