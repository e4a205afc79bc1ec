package machine

import "sync"

// Process names a process in a way that others can check.
type Process struct {
	// Space names the set of processes within which PID has a meaning. It is empty
	// where the system does not say.
	Space string `json:",omitzero"`
	PID   int
}

// Space returns the [Process.Space] of this process.
var Space = sync.OnceValue(space)

// Gone reports whether p has certainly ended. That is never known of a process
// on another machine or in another container.
func (p Process) Gone() bool {
	return p.Space != "" && p.Space == Space() && p.PID > 0 && !exists(p.PID)
}
