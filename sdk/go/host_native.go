//go:build !wasip1

package callgate

import (
	"fmt"
	"os"
)

func writeLog(_ Level, line string) { fmt.Fprintln(os.Stderr, line) }
