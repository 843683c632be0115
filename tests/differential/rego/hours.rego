# A boolean, on the time of the call.
package hours

default deny := false

now := time.now_ns()

local := [now, data.zone]

open if {
	not time.weekday(local) in {"Saturday", "Sunday"}
	[hour, _, _] := time.clock(local)
	hour >= 9
	hour < 18
}

deny if {
	not open
	not startswith(input.tool, "read_")
}

require_approval contains "the year's end" if {
	[_, 12, day] = time.date(local)
	day > 15
}
