package job

import "github.com/errand/errand/store"

// The states.
const (
	Enqueued              = store.Enqueued
	Running               = store.Running
	Awaiting  store.State = 3
	Scheduled store.State = 4
	Throttled store.State = 5
	Retrying  store.State = 6
	Succeeded             = store.FirstEnded
	Failed                = Succeeded + 1
	Cancelled             = Succeeded + 2
	Skipped               = Succeeded + 3

	// KeptBit is added to the stored state of an ended job that expires at its own
	// Due. The sweep by age then does not meet it.
	KeptBit store.State = 4
	// VoidBit is added to the stored state of a duplicate that only stands for its
	// original. No listing or count has it.
	VoidBit store.State = 8
)

var stateNames = map[store.State]string{
	Enqueued: "enqueued", Running: "running", Awaiting: "awaiting", Scheduled: "scheduled", Throttled: "throttled",
	Retrying: "retrying", Succeeded: "succeeded", Failed: "failed", Cancelled: "cancelled", Skipped: "skipped",
}

// StateName returns the name of a state, with or without its bits.
func StateName(s store.State) string {
	if s.Ended() {
		s &^= KeptBit | VoidBit
	}
	return stateNames[s]
}

// StoredStates returns the states under which jobs in the named one are stored.
func StoredStates(name string) []store.State {
	for s, known := range stateNames {
		switch {
		case known != name:
		case s.Ended():
			return []store.State{s, s | KeptBit}
		default:
			return []store.State{s}
		}
	}
	return nil
}

// IsVoid reports whether a stored state is that of a void job.
func IsVoid(s store.State) bool { return s.Ended() && s&VoidBit != 0 }
