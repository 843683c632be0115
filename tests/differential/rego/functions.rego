# Functions, `else`, `every`, comprehensions, and an `allow` with no default.
package functions

default weight(_) := 1

weight("run_command") := 5

weight("create_refund") := 3

size(amount) := "none" if {
	not is_number(amount)
} else := "large" if {
	amount >= 1000
} else := "small"

domain(address) := parts[1] if {
	parts := split(address, "@")
	count(parts) == 2
}

recipients := object.get(input.arguments, "to", [])

score := sum([weight(input.tool), count(recipients), count({key | input.arguments[key]})])

allow if {
	every address in recipients {
		domain(address) in {"example.com", "partner.test"}
	}
	score < 12
}

require_approval := sprintf("%s, with a score of %d", [kind, score]) if {
	kind := size(input.arguments.amount)
	kind != "small"
}
