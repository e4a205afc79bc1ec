package worker

import "strings"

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
