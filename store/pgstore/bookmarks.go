package pgstore

import (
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

// bookmarks remember where the live rows begin, because the dead ones before
// them stay in an index until a vacuum, which an old snapshot puts off. Each
// bookmark is a true statement on its own, so any may be dropped or replaced.
// A nil *bookmarks remembers nothing.
type bookmarks struct {
	mu      sync.Mutex
	current *bookmarkPage
}

type bookmarkPage struct {
	expires time.Time
	// Every live row of errand_counts was or will be written by one of these.
	counts writers
	heads  map[stream]bookmark
}

// bookmark says that no job of a stream lies before head, or with a nil head, that it
// is empty. An unseen transaction that adds an earlier job says so in errand_counts.
type bookmark struct {
	head   []byte
	unseen *writers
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
		b.current = &bookmarkPage{expires: time.Now().Add(bookmarkLife), heads: map[stream]bookmark{}}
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

// claim is one call of errand_claim.
type claim struct {
	streams []stream
	heads   [][]byte
	unseen  writers
	page    *bookmarkPage
	jobRows
}

func (b *bookmarks) startClaim(want store.Want) *claim {
	c := &claim{heads: make([][]byte, len(want.Kinds))}
	c.jobs = make([]store.Job, 0, min(want.N, 64))
	for _, kind := range want.Kinds {
		c.streams = append(c.streams, streamOf(store.Lane{Queue: want.Queue, Kind: kind}, store.Enqueued))
	}
	if b == nil {
		return c
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	c.page, c.unseen.first = b.page(), math.MaxInt64
	var last *writers
	for i, s := range c.streams {
		mark, ok := c.page.heads[s]
		if !ok {
			mark.unseen = &c.page.counts
		}
		c.heads[i] = mark.head
		if mark.unseen != last {
			c.unseen, last = c.unseen.union(*mark.unseen), mark.unseen
		}
	}
	return c
}

// endClaim keeps the notes of a claim that has committed.
func (b *bookmarks) endClaim(c *claim) {
	if b == nil {
		return
	}
	unseen := unseenBy(string(c.notes[0]))
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range c.streams {
		c.page.heads[s] = bookmark{unseen: &unseen}
	}
	for entry := range slices.Chunk(c.notes[1], 8+positionSize) {
		c.page.heads[stream(wire.Uint64(entry))] = bookmark{entry[8:], &unseen}
	}
}
