# Built-ins that fail on some calls, also under `not` and in functions and comprehensions.
package errors

cents(amount) := round(amount * 100)

deny contains "too much" if cents(input.arguments.amount) > 50000

deny contains "a private address" if {
	some range in ["10.0.0.0/8", "fd00::/8"]
	net.cidr_contains(range, input.arguments.host)
}

deny contains "outside /srv" if {
	input.arguments.path
	not startswith(input.arguments.path, "/srv/")
}

deny contains "many labels" if count([value | some label in input.arguments.labels; value := upper(label)]) > 1
