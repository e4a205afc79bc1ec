package pgstore

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/store"
)

// writers is a set of transactions. It holds all from first on, and the earlier ones in others.
// The zero value holds every transaction.
type writers struct {
	first  int64
	others []int64
}

// unseenBy returns the transactions that a snapshot, "xmin:xmax:xip,...", does not see.
func unseenBy(snapshot string) writers {
	var ids []int64
	for field := range strings.FieldsFuncSeq(snapshot, func(r rune) bool { return r == ':' || r == ',' }) {
		id, _ := strconv.ParseInt(field, 10, 64) // A zero only widens the set.
		ids = append(ids, id)
	}
	if len(ids) < 2 {
		return writers{}
	}
	return writers{ids[1], ids[2:]}
}

func (w writers) union(v writers) writers {
	first := min(w.first, v.first)
	others := slices.DeleteFunc(slices.Concat(w.others, v.others), func(id int64) bool { return id >= first })
	slices.Sort(others)
	return writers{first, slices.Compact(others)}
}

// bookmarkLife bounds the harm of a failover or restore that nobody noticed,
// after which transaction IDs may repeat.
const bookmarkLife = 10 * time.Second

// bookmarks remember where the live rows of an index begin. The comment at the top
// of sql/claim.sql says why, and what must hold. A nil *bookmarks remembers nothing.
type bookmarks struct {
	mu      sync.Mutex
	current *bookmarkPage
}

type bookmarkPage struct {
	expires time.Time
	// Every live row of errand_counts was or will be written by one of these.
	counts writers
	queues map[string]bookmark
}

// bookmark says where the next claim of some kinds in a queue starts.
type bookmark struct {
	kinds    []string
	lanes    []stream // These are the hashes of the kinds' lanes.
	position []byte   // It is empty if no job was waiting.
	unseen   writers
}

func (b *bookmarks) forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current = nil
}

// page returns the current page. What a call learns goes back to the page that
// it started from, and so is forgotten with it.
func (b *bookmarks) page() *bookmarkPage {
	if b.current == nil || time.Now().After(b.current.expires) {
		b.current = &bookmarkPage{expires: time.Now().Add(bookmarkLife), queues: map[string]bookmark{}}
	}
	return b.current
}

// countWriters returns whose counts to read, and a way to narrow that afterwards.
func (b *bookmarks) countWriters() (writers, func(writers)) {
	if b == nil {
		return writers{}, func(writers) {}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	page := b.page()
	return page.counts, func(w writers) {
		b.mu.Lock()
		defer b.mu.Unlock()
		page.counts = w
	}
}

// claim is one call of errand_claim. Its wants are for different queues.
type claim struct {
	wants []store.Want
	marks []bookmark // They are in step with wants.
	page  *bookmarkPage
	jobRows
}

func (b *bookmarks) startClaim(wants []store.Want) *claim {
	c := &claim{wants: wants, page: &bookmarkPage{}}
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		c.page = b.page()
	}
	for _, want := range wants {
		mark := c.page.queues[want.Queue]
		if !slices.Equal(mark.kinds, want.Kinds) {
			mark = bookmark{kinds: slices.Clone(want.Kinds), unseen: c.page.counts}
			mark.lanes = column(want.Kinds, func(kind *string) stream { return streamOf(store.Lane{Queue: want.Queue, Kind: *kind}, 0) })
		}
		c.marks = append(c.marks, mark)
	}
	return c
}

// args returns what errand_claim takes, apart from the owner and the time.
func (c *claim) args() []any {
	type queuedLane struct {
		lane  stream
		queue int32
	}
	var lanes []queuedLane
	unseen := writers{first: math.MaxInt64}
	for i, mark := range c.marks {
		for _, lane := range mark.lanes {
			lanes = append(lanes, queuedLane{lane, int32(i + 1)})
		}
		unseen = unseen.union(mark.unseen)
	}
	slices.SortFunc(lanes, func(a, b queuedLane) int { return cmp.Compare(a.lane, b.lane) })
	return []any{
		column(c.wants, func(w *store.Want) string { return w.Queue }), column(c.wants, func(w *store.Want) int32 { return limitArg(w.N) }),
		column(c.marks, func(m *bookmark) []byte { return blob(&m.position) }),
		column(lanes, func(l *queuedLane) stream { return l.lane }), column(lanes, func(l *queuedLane) int32 { return l.queue }),
		unseen.first, unseen.others,
	}
}

// claimed returns the jobs in the order of the wants.
func (c *claim) claimed() []store.Job {
	wantOf := func(j *store.Job) int {
		return slices.IndexFunc(c.wants, func(w store.Want) bool { return w.Queue == j.Queue })
	}
	slices.SortStableFunc(c.jobs, func(a, b store.Job) int { return wantOf(&a) - wantOf(&b) })
	return c.jobs
}

// endClaim keeps the notes of a claim that has committed.
func (b *bookmarks) endClaim(c *claim) {
	if b == nil {
		return
	}
	unseen := unseenBy(string(c.notes[0]))
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, mark := range c.marks {
		mark.position, mark.unseen = c.notes[1+i], unseen
		c.page.queues[c.wants[i].Queue] = mark
	}
}
