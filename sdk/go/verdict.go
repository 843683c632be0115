package callgate

import "encoding/json"

// Verdict is a plugin's answer. The fields of type any take what encoding/json can encode.
type Verdict struct {
	Decision Decision `json:"decision"`
	// Reason is for the agent, the approver and the log.
	Reason string `json:"reason,omitempty"`
	// Meta is a small object for the audit log.
	Meta any `json:"meta,omitempty"`
	// Arguments replaces the call's arguments. It needs GrantRewriteArguments.
	Arguments any `json:"arguments,omitempty"`
	// Result replaces the result, from Inspect. It needs GrantRewriteResult.
	Result any `json:"result,omitempty"`
	// State is handed back on the next call: nil keeps it, Null clears it. It needs GrantState.
	State any `json:"state,omitempty"`
	// Limits are taken with the policy's own, all or none. They need GrantLimits.
	Limits []Limit `json:"limits,omitempty"`
}

// Decision is what happens to a call.
type Decision string

// The decisions.
const (
	Allowed       Decision = "allow"
	Denied        Decision = "deny"
	NeedsApproval Decision = "require_approval"
)

// Null is JSON's null, which clears the state.
var Null = json.RawMessage("null")

// Limit admits at most Max in any span of WindowSeconds.
type Limit struct {
	Key           string  `json:"key"`
	Max           float64 `json:"max"`
	WindowSeconds uint32  `json:"window"`
	// Cost is what this call takes; nil means 1.
	Cost *float64 `json:"cost,omitempty"`
	Per  Per      `json:"per,omitempty"`
}

// Per says who shares a limit or a state.
type Per string

// The scopes of a limit.
const (
	PerSession Per = "session"
	PerCaller  Per = "caller"
	PerGlobal  Per = "global"
)

// Allow raises no objection.
func Allow() Verdict { return Verdict{Decision: Allowed} }

// Deny stops the call, or withholds its result.
func Deny(reason string) Verdict { return Verdict{Decision: Denied, Reason: reason} }

// RequireApproval leaves the call to a person.
func RequireApproval(reason string) Verdict { return Verdict{Decision: NeedsApproval, Reason: reason} }

// WithState returns the verdict with its State set.
func (v Verdict) WithState(state any) Verdict {
	v.State = state
	return v
}
