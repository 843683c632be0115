# An allow list by role, with a default.
package authz

import rego.v1

default allow := false

grants := {
	"finance": ["create_*", "list_*"],
	"dev": ["read_*", "run_*", "list_*"],
}

allow if input.caller.id == "root"

allow if {
	some group in input.caller.groups
	some pattern in grants[group]
	glob.match(pattern, [], input.tool)
}

allow if {
	input.tool == "read_file"
	input.arguments.path == concat("/", ["/home", input.caller.id])
}

require_approval if {
	startswith(input.tool, "run_")
	input.caller.id != "root"
}
