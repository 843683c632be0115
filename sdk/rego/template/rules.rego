package rules

# `input` is the call, and `data` holds the entry's settings and data files.
amount := object.get(input.arguments, "amount", null)

# A condition on a missing key is undefined, and its rule does not apply. So check for the key first.
deny contains "A refund needs an amount that is a number" if {
	input.tool == "create_refund"
	not is_number(amount)
}

deny contains sprintf("A refund may be at most %v", [data.ceiling]) if {
	input.tool == "create_refund"
	is_number(amount)
	amount > data.ceiling
}

require_approval contains "Outside finance, a refund over 1000 needs approval" if {
	input.tool == "create_refund"
	amount > 1000
	not "finance" in input.caller.groups
}
