package worker

import (
	"fmt"
	"hash/crc32"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/lease"
	"github.com/errand/errand/store"
)

const (
	// dutySlice is how long one server at a time answers the hints of other processes.
	dutySlice = 25 * time.Millisecond
	// dutyOverlap covers the differences between servers' estimates of the store's clock.
	dutyOverlap = 2 * time.Millisecond
)

// A duty is a server's share in answering hints of work. If every server looked at each
// hint, a job would cost a look for each server. So those that take the same jobs answer
// in rotation, by the store's clock, and one that has no room calls the others. Nothing
// depends on that: they all poll too. The zero duty answers every hint.
type duty struct{ index, among int }

func (d duty) isOn(now store.Time) bool {
	on := func(t store.Time) bool { return int64(t)/dutySlice.Microseconds()%int64(d.among) == int64(d.index) }
	return d.among <= 1 || on(now) || on(now.Add(dutyOverlap))
}

// takeRoles works out from all heartbeats, oldest first, what is left to other servers.
func (h *heartbeat) takeRoles(beats []store.Record, own int, serves string) {
	var d duty
	standby := false
	for i, r := range beats {
		beat, _ := codec.Sound[cluster.Heartbeat](r.Value)
		fit := !beat.Stopping && beat.Age(h.engine.Estimate()) < lease.LongestGap(beat.Lease)
		if i == own {
			d.index = d.among
		}
		if i == own || fit && beat.Serves == serves {
			d.among++
		}
		standby = standby || fit && i > own
	}
	h.duty.Store(&d)
	h.standby.Store(standby && h.engine.Traits.Remote)
}

// serves returns the digest of the kinds and queues that a server takes.
func (e *env) serves() string {
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, e.catalog.Load().names, e.Queues)))
}
