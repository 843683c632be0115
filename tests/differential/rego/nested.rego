# Rules whose names are references, `with input`, and the package's own path.
package company.nested

limits.amount.soft := 100

limits.amount.hard := limits.amount.soft * 10

by_status[row.status] contains row.id if some row in data.customers

over(limit) if input.arguments.amount > limit

privileged if data.company.nested.level >= 2

level := count(input.caller.groups)

deny.size contains "over the hard limit" if over(limits.amount.hard)

deny.account contains "not active" if {
	some status, ids in by_status
	status != "active"
	input.arguments.customer in ids
}

require_approval contains "over the soft limit" if {
	over(limits.amount.soft)
	not privileged
}

require_approval contains "privileged with one more group" if {
	not privileged
	privileged with input.caller.groups as array.concat(input.caller.groups, ["extra"])
	input.tool == "run_command"
}
