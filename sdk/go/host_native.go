//go:build !wasip1

package callgate

import (
	"fmt"
	"os"
)

const isNativeTest = true

func endWithLookup(key string, _ []byte) {
	panic(fmt.Sprintf("the test does not answer a lookup: add %q to its call's Found", key))
}

func writeLog(_ Level, line string) { fmt.Fprintln(os.Stderr, line) }
