package worker

import (
	"runtime"
	"runtime/pprof"
	"strings"
)

// thisGoroutine returns the words with which this goroutine's stack starts in a
// dump, such as "goroutine 7 ".
func thisGoroutine() string {
	start := make([]byte, 40)
	words := strings.Fields(string(start[:runtime.Stack(start, false)]))
	return words[0] + " " + words[1] + " "
}

func allStacks() string {
	var dump strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&dump, 2) // A Builder takes every write.
	return dump.String()
}

func stackOf(goroutine, stacks string) string {
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		if strings.HasPrefix(stack, goroutine) {
			return stack
		}
	}
	return ""
}

// fromHandler cuts a stack that was taken in a deferred call down to the frames from
// the one that panicked or exited. Those above it are errand's and the runtime's.
func fromHandler(stack string) string {
	const linesPerFrame = 2 // the call, and its file
	isRuntime := func(call string) bool {
		return strings.HasPrefix(call, "panic(") || strings.HasPrefix(call, "runtime.")
	}
	lines := strings.SplitAfter(stack, "\n")
	for i := 1 + linesPerFrame; i < len(lines); i += linesPerFrame { // the first line names the goroutine
		if isRuntime(lines[i-linesPerFrame]) && !isRuntime(lines[i]) {
			return strings.Join(lines[i:], "")
		}
	}
	return stack
}
