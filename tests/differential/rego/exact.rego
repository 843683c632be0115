# Integers beyond what a float holds, unification, and replaced data.
package exact

deny contains "a reserved amount" if input.arguments.amount in data.reserved

deny contains "just over 64 bits" if input.arguments.amount == 18446744073709551617

deny contains sprintf("%s and %s", [first, second]) if [first, second] = input.arguments.to

deny contains "a test label" if {"env": "test"} = input.arguments.labels

ceiling := data.ceilings.finance

under if input.arguments.amount < ceiling

require_approval contains "between the ceilings" if {
	under
	not under with data.ceilings.finance as 100
}
