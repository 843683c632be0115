# Messages that are objects, and iteration in the older style.
package checks["tool-calls"]

dangerous := [`\brm\s+-\w*r`, `(?i)\bdrop\s+table\b`, `\|\s*(ba)?sh\b`]

deny contains {"msg": msg, "severity": "high"} if {
	regex.match(dangerous[i], input.arguments.command)
	msg := sprintf("the command matches pattern %d", [i])
}

deny contains {"message": "a secret file", "path": path} if {
	walk(input.arguments, [path, value])
	is_string(value)
	endswith(value, ".env")
}

require_approval[reason] if {
	recipient := input.arguments.to[_]
	not endswith(lower(recipient), "@example.com")
	reason := sprintf("%s is outside", [recipient])
}

require_approval["production"] := true if input.arguments.labels.env == "prod"
