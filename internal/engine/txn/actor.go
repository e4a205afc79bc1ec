package txn

import (
	"fmt"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// An Actor is who asks for a change.
//
// A job, a queue and a schedule each have a shown version, which people hand back with
// an action. The rule that acts compares it in the same commit, so of two actions with
// one version only the first takes effect. The store's own versions would not do,
// since every log line and tick moves them.
type Actor struct {
	Name string // empty if unknown
	Saw  string // the shown version that the target must have; empty for any
	// Owner is set for an actor that derives schedules from records of its own, and names those.
	Owner string
}

// Did words an action for a history, such as "cancelled by ada".
func (a Actor) Did(action string) string {
	if a.Name == "" {
		return action
	}
	return action + " by " + job.Clip(a.Name, refusal.MaxName)
}

// Accepts reports whether the actor may act on a target with the given shown version.
func (a Actor) Accepts(version string) bool { return a.Saw == "" || a.Saw == version }

// Stale refuses an action on something that has changed since it was shown.
func Stale(what, news string) error {
	return refusal.State("%s has changed since it was shown: %s", what, news)
}

// A Deed is what an actor did, and when.
type Deed struct {
	Time store.Time
	Deed string
}

func (d Deed) String() string {
	return fmt.Sprintf("it was %s at %s", d.Deed, d.Time.Std().Format(time.RFC3339))
}
