package schedule

import (
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/txn"
)

// keepsItsTick is how far back the clock may step over a tick that has run, and not run it again.
const keepsItsTick = 3 * time.Hour

// BringForward gives a schedule its next tick by a clock that has stepped back.
func BringForward(tx *lifecycle.Tx, key string) {
	s, sound := codec.Sound[Schedule](tx.Record(key).Value)
	ticks, err := ParseTiming(s.Timing)
	if !sound || err != nil || s.Paused {
		return
	}
	next := ticks.first(tx.Now)
	hasRun := next == s.LastTick && next.Sub(tx.Now) < keepsItsTick
	if next != 0 && (s.Next == 0 || next < s.Next) && !hasRun {
		s.Next, s.DisplacedNext = next, max(s.DisplacedNext, s.Next)
		save(tx.Tx, &s)
	}
}

// putTickBack is for a schedule that is due. Its ticks before DisplacedNext have been due
// once. They run again only as the clock reaches them, and never as missed ticks,
// which is how they look when a slow clock is put right.
func putTickBack(tx *txn.Tx, s *Schedule, ticks *Ticks) (waits bool) {
	if s.Next >= s.DisplacedNext || tx.Now.Sub(s.Next) <= tickGrace {
		return false
	}
	s.Next = txn.Earliest(s.DisplacedNext, ticks.first(tx.Now))
	if s.Next > tx.Now {
		save(tx, s)
	}
	return s.Next > tx.Now
}
