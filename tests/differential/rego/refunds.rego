# A set of messages, with data, helper functions and rules that are the same for every call.
package company.payments

import data.customers
import input.arguments as args

default ceiling := 100

ceiling := data.ceilings.finance if "finance" in input.caller.groups

known := {row.id: row | some row in customers}

frozen contains row.id if {
	some row in customers
	row.status == "frozen"
}

is_refund if input.tool == "create_refund"

deny contains "the amount must be a number" if {
	is_refund
	not is_number(object.get(args, "amount", null))
}

deny contains sprintf("%v is over %v", [args.amount, ceiling]) if {
	is_refund
	is_number(args.amount)
	args.amount > ceiling
}

deny contains message if {
	is_refund
	not known[args.customer]
	message := sprintf("%v is not a customer", [args.customer])
}

deny contains "the account is frozen" if args.customer in frozen

require_approval contains "a large refund" if {
	is_refund
	args.amount > ceiling / 2
}
