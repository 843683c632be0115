// Uses the parts of Go's runtime that could go wrong in a plugin. cases.yaml says what each must do.
package main

import (
	"fmt"
	"runtime"
	"time"

	"callgate"
)

type settings struct {
	garbage [][]byte
}

// configure leaves the heap just short of the collector's first goal, which is 4 MiB.
func configure(s *settings) error {
	for stats := memory(); stats.HeapAlloc < 5<<19 && stats.NumGC == 0; stats = memory() {
		s.garbage = append(s.garbage, make([]byte, 1<<16))
	}
	s.garbage = nil
	return nil
}

func evaluate(call *callgate.Call, s *settings) (verdict callgate.Verdict, err error) {
	switch call.Tool {
	case "zone":
		zone, err := time.LoadLocation("America/New_York")
		if err != nil {
			return verdict, err
		}
		return callgate.Deny(time.Now().In(zone).Format("Mon 15:04 MST")), nil
	case "allocate":
		before := memory().NumGC
		for range 32 {
			s.garbage = append(s.garbage, make([]byte, 1<<16))
		}
		return callgate.Deny(fmt.Sprint("collections: ", memory().NumGC-before)), nil
	case "goroutine":
		hour := make(chan int)
		go func() { hour <- call.LocalTime("Asia/Tokyo").Hour }()
		return callgate.Deny(fmt.Sprint("hour ", <-hour)), nil
	}
	defer func() {
		if recover() != nil {
			verdict = callgate.Allow()
		}
	}()
	return callgate.Deny(fmt.Sprint("hour ", call.LocalTime("Asia/Tokyo").Hour)), nil
}

func memory() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

func init() {
	callgate.Register(callgate.Plugin[settings]{Name: "go-runtime", Configure: configure, Evaluate: evaluate})
}

func main() {}
