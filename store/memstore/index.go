package memstore

import (
	"cmp"
	"encoding/binary"

	"github.com/tidwall/btree"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// key is a job's position in an index. It repeats the ID, as two numbers, so that
// comparing keys does not touch the jobs.
type key struct {
	at        store.Time
	high, low uint64
	job       *job
}

func newKey(at store.Time, id *store.ID, j *job) key {
	return key{at, binary.BigEndian.Uint64(id[:8]), binary.BigEndian.Uint64(id[8:]), j}
}

func (j *job) key(at store.Time) key { return newKey(at, &j.ID, j) }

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
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.high, b.high), cmp.Compare(a.low, b.low))
}

// compareClaims is the order in which jobs are claimed.
func compareClaims(a, b key) int {
	return cmp.Or(cmp.Compare(b.job.Priority, a.job.Priority), compareTimes(a, b))
}

// index is an ordered set of jobs.
type index struct {
	*btree.BTreeG[key]
	// Jobs mostly arrive at one end and leave at the other, so an addition
	// starts its search where the last addition ended, and a removal likewise.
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
	beyond := func(k key) bool { return compareTimes(k, *after) == 0 || visit(k) }
	switch {
	case after == nil:
		x.Scan(visit)
	case backward:
		x.Descend(*after, beyond)
	default:
		x.Ascend(*after, beyond)
	}
}

// first returns the first limit keys that walk finds in the indexes.
func first(indexes []*index, limit int, compare func(a, b key) int, walk func(x *index, after *key, take func(key) bool)) []key {
	// Merge fails only if the fetch does, and this one cannot.
	keys, _ := query.Merge(indexes, limit, compare, func(x *index, after *key, n int) ([]key, error) {
		page := make([]key, 0, min(n, x.Len()))
		walk(x, after, func(k key) bool {
			page = append(page, k)
			return len(page) < n
		})
		return page, nil
	})
	return keys
}
