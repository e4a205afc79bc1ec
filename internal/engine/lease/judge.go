package lease

import (
	"time"

	"github.com/errand/errand/store"
)

// ShortestTerm is the least that a term can be.
const ShortestTerm = 100 * time.Millisecond

// Renewal returns how often a holder renews a lease.
func Renewal(term time.Duration) time.Duration { return term / 10 }

// Patience returns how long one renewal may take.
func Patience(term time.Duration) time.Duration { return term / 4 }

// Trust returns how long a holder relies on a renewal. The rest of the term is
// its time to stop.
func Trust(term time.Duration) time.Duration { return term * 7 / 10 }

// LongestGap returns how long a judge may go without a look. After that the store may
// have been away for the holders too, and watching starts afresh.
func LongestGap(term time.Duration) time.Duration { return term / 3 }

// Judge watches leases. It is not safe for concurrent use.
type Judge struct {
	// Term is the judge's own.
	Term time.Duration
	// ByShorter has the gap that is allowed follow the shorter of the two terms.
	ByShorter bool

	lastLook time.Time
	seen     map[string]sighting
}

type sighting struct {
	version int64
	since   time.Time
}

// Look takes the records as just read, and returns those that have stood still
// for the term that each names.
func (j *Judge) Look(records []store.Record, term func(store.Record) time.Duration) (expired []store.Record) {
	now := time.Now()
	seen := make(map[string]sighting, len(records))
	for _, r := range records {
		s, allowed := j.seen[r.Key], LongestGap(j.Term)
		if j.ByShorter {
			allowed = min(allowed, LongestGap(max(term(r), ShortestTerm)))
		}
		if s.version != r.Version || now.Sub(j.lastLook) > allowed {
			s = sighting{r.Version, now}
		}
		seen[r.Key] = s
		if now.Sub(s.since) >= term(r) {
			expired = append(expired, r)
		}
	}
	j.lastLook, j.seen = now, seen
	return expired
}
