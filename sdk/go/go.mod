module callgate

go 1.24
