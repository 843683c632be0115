module my-plugin

go 1.24

require callgate v0.0.0

replace callgate => ./callgate
