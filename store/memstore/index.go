package memstore

import (
	"cmp"
	"encoding/binary"

	"github.com/tidwall/btree"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/merge"
)

// key is a job's place in an index. It repeats the ID, as two numbers, so that
// comparing keys does not touch the jobs.
type key struct {
	at        store.Time
	high, low uint64
	job       *job
}

func newKey(at store.Time, id *store.ID, j *job) key {
	return key{at, binary.BigEndian.Uint64(id[:8]), binary.BigEndian.Uint64(id[8:]), j}
}

func (j *job) key(at store.Time) key { return newKey(at, &j.id, j) }

// earlier orders keys by time, then ID.
func earlier(a, b key) bool {
	if a.at != b.at {
		return a.at < b.at
	}
	if a.high != b.high {
		return a.high < b.high
	}
	return a.low < b.low
}

func compareTimes(a, b key) int {
	switch {
	case earlier(a, b):
		return -1
	case earlier(b, a):
		return 1
	}
	return 0
}

// compareTurns is the order of claims.
func compareTurns(a, b key) int {
	if a.job.priority != b.job.priority {
		return cmp.Compare(b.job.priority, a.job.priority)
	}
	return compareTimes(a, b)
}

// index is an ordered set of jobs.
type index struct {
	*btree.BTreeG[key]
	// Jobs mostly arrive at one end and leave at the other, so each write
	// starts its search where the last of its sort ended.
	added, removed btree.PathHint
}

func newIndex(less func(a, b key) bool) *index {
	return &index{BTreeG: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

func (x *index) add(k key)    { x.SetHint(k, &x.added) }
func (x *index) remove(k key) { x.DeleteHint(k, &x.removed) }

// walk visits the keys beyond *after, or from the start if after is nil, until
// visit returns false. Only a forward walk can be from the start.
func (x *index) walk(after *key, backward bool, visit func(key) bool) {
	if after == nil {
		x.Scan(visit)
		return
	}
	from := *after
	beyond := func(k key) bool { return compareTimes(k, from) == 0 || visit(k) }
	if backward {
		x.Descend(from, beyond)
	} else {
		x.Ascend(from, beyond)
	}
}

// first returns the first limit keys that walk finds in the indexes.
func first(indexes []*index, limit int, compare func(a, b key) int, walk func(x *index, after *key, take func(key) bool)) []key {
	// The only errors are those of the fetch, which has none.
	keys, _ := merge.First(indexes, limit, compare, func(x *index, after *key, n int) ([]key, error) {
		page := make([]key, 0, min(n, x.Len()))
		walk(x, after, func(k key) bool {
			page = append(page, k)
			return len(page) < n
		})
		return page, nil
	})
	return keys
}
