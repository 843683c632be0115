package callgate

import "fmt"

// Level is how much a log line matters.
type Level uint32

// The levels.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Logf writes a line to Callgate's log, or to standard error in a native test.
func Logf(level Level, format string, values ...any) {
	writeLog(level, fmt.Sprintf(format, values...))
}
