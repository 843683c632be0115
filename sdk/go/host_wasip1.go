package callgate

import (
	"unsafe"

	// A plugin has no files, so time.LoadLocation needs its own copy of the zones.
	_ "time/tzdata"
)

const isNativeTest = false

//go:wasmexport describe
func describe(length uint32) { serve(hooks.describe, length) }

//go:wasmexport configure
func configure(length uint32) { serve(hooks.configure, length) }

//go:wasmexport evaluate
func evaluate(length uint32) { serve(hooks.evaluate, length) }

//go:wasmexport inspect
func inspect(length uint32) { serve(hooks.inspect, length) }

func serve(h hook, length uint32) {
	input := make([]byte, length)
	hostReadInput(unsafe.Pointer(unsafe.SliceData(input)))
	writeOutput(h.answer(input))
}

// endWithLookup traps, because a panic could be recovered and turned into a verdict.
// Callgate expects a trap after this output.
func endWithLookup(_ string, output []byte) {
	writeOutput(output)
	trap()
}

// trap is WebAssembly's `unreachable` instruction.
func trap()

func writeOutput(output []byte) {
	hostWriteOutput(unsafe.Pointer(unsafe.SliceData(output)), uint32(len(output)))
}

func writeLog(level Level, line string) {
	hostLog(uint32(level), unsafe.Pointer(unsafe.StringData(line)), uint32(len(line)))
}

//go:wasmimport callgate_v1 read_input
func hostReadInput(buffer unsafe.Pointer)

//go:wasmimport callgate_v1 write_output
func hostWriteOutput(text unsafe.Pointer, length uint32)

//go:wasmimport callgate_v1 log
func hostLog(level uint32, text unsafe.Pointer, length uint32)
