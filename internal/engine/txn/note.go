package txn

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/store"
)

// When many processes rewrite one record, all but one lose each round, and the more of
// them there are the less gets done. So a change to a busy record is left as a note: a
// new record with a key of its own, which cannot conflict, in the commit that the writer
// makes anyway. One server folds a record's notes into it and deletes them, many in one
// commit. Any other may take over, since the fold is guarded.
//
// A quiet record is still rewritten directly, which saves that second commit.

// busyFor is how long a process leaves notes for a record after a conflict.
const busyFor = 2 * time.Second

// busyRecords has the targets of changes that lately met a conflict.
type busyRecords struct {
	mu      sync.Mutex
	targets map[string]bool
	until   time.Time // All are forgotten then, which also bounds the map.
}

// check reports whether a target is busy, after marking it so if the change has met a conflict.
func (b *busyRecords) check(target string, conflicted bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); now.After(b.until) {
		b.targets, b.until = nil, now.Add(busyFor)
	}
	if conflicted {
		if b.targets == nil {
			b.targets = map[string]bool{}
		}
		b.targets[target] = true
	}
	return b.targets[target]
}

// Busy reports whether tx should leave the named record alone. That is so after a
// conflict, and in a caller's transaction, which would keep the record locked.
// The answer stays the same for all of tx.
func (tx *Tx) Busy(target string) bool {
	if !tx.Online() {
		return false
	}
	busy, known := tx.busy[target]
	if !known {
		busy = tx.DB.besideOthers || tx.DB.busy.check(target, tx.conflicted)
		if tx.busy == nil {
			tx.busy = map[string]bool{}
		}
		tx.busy[target] = busy
	}
	return busy
}

// Note adds an entry to the note that tx leaves for a target. class is the notes' prefix.
// The keys of a target's notes are in the order of writing, even if the clock steps back.
func (tx *Tx) Note(class, target string, entry []byte, due store.Time) {
	if tx.noteID == "" {
		tx.noteID = fmt.Sprintf("%016x%s", tx.DB.clock.rising(tx.Now), keyspace.Hex(job.NewID()))
	}
	r := tx.NewRecord(class + target + "/" + tx.noteID)
	r.Put(append(r.Value, entry...), due)
}

// NoteTarget returns the target of a note of the given class.
func NoteTarget(class, key string) string {
	return key[len(class):max(len(class), strings.LastIndexByte(key, '/'))]
}

// Notes returns the first notes of some targets, in the order of writing and whether or
// not they are due. It takes one round trip, unless there are very many notes.
func (tx *Tx) Notes(class string, targets ...string) (notes []store.Record) {
	all, read := tx.notes[class]
	if !read {
		all = tx.Scan(class, "", Page)
		if tx.notes == nil {
			tx.notes = map[string][]store.Record{}
		}
		tx.notes[class] = all
	}
	for _, target := range targets {
		prefix := class + target + "/"
		from, _ := slices.BinarySearchFunc(all, prefix, func(r store.Record, key string) int { return strings.Compare(r.Key, key) })
		own := all[from:]
		if len(all) == Page && all[Page-1].Key < store.PrefixEnd(prefix) && len(notes) < Page {
			own = tx.Scan(prefix, "", Page)
		}
		for ; len(own) > 0 && strings.HasPrefix(own[0].Key, prefix); own = own[1:] {
			if NoteTarget(class, own[0].Key) == target {
				notes = append(notes, own[0])
			}
		}
	}
	return notes
}
