package support

default allow := false

allow if input.kind != "tool"

allow if startswith(input.name, "list_")

allow if {
	input.tool == "create_refund"
	"support" in input.caller.groups
}

# This reads no input, so it is computed once for each reload.
ceilings := {row.id: data.ceilings[row.plan] | some row in data.customers}

refund := input.arguments if input.tool == "create_refund"

deny contains "refunds are only for listed customers" if {
	customer := object.get(refund, "customer", "")
	not ceilings[customer]
}

deny contains "a refund needs an amount that is a number" if {
	amount := object.get(refund, "amount", null)
	not is_number(amount)
}

deny contains sprintf("this customer's ceiling is %d", [ceiling]) if {
	ceiling := ceilings[refund.customer]
	is_number(refund.amount)
	refund.amount > ceiling
}

require_approval contains "a refund at the weekend needs a second person" if {
	refund
	time.weekday([time.now_ns(), "America/New_York"]) in {"Saturday", "Sunday"}
}
