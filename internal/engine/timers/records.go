package timers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// A class says how to act on the records under a prefix that do not simply expire.
type class struct {
	prefix string
	// group is the most that share a commit. Some can fill a write alone.
	group        int
	fire         func(tx *lifecycle.Tx, keys []string)
	bringForward func(tx *lifecycle.Tx, key string) // It is nil if its times may stay ahead.
}

// classes is in the order in which they are fired.
var classes = []class{
	{keyspace.Schedule, 100, schedule.Tick, schedule.BringForward},
	{keyspace.GateNote, 500, (*lifecycle.Tx).FoldGates, nil},
	{keyspace.BatchNote, 500, (*lifecycle.Tx).FoldBatches, nil},
	{keyspace.Limit, 500, (*lifecycle.Tx).PumpGates, (*lifecycle.Tx).BringRecordForward},
	{keyspace.Rate, 500, (*lifecycle.Tx).PumpGates, (*lifecycle.Tx).BringRecordForward},
	{keyspace.Propagation, 500, (*lifecycle.Tx).ResumePropagations, (*lifecycle.Tx).BringRecordForward},
	{keyspace.Idempotency, 500, (*lifecycle.Tx).ExpireIdempotency, nil},
	{keyspace.Stage, 1, (*lifecycle.Tx).ResumeStages, (*lifecycle.Tx).BringRecordForward},
}

// others is the class of all the rest.
var others = class{group: 500, fire: func(tx *lifecycle.Tx, keys []string) {
	for _, key := range keys {
		if keyspace.Expires(key) {
			tx.Record(key).Delete()
		} else {
			putOff(time.Minute)(tx, []string{key})
		}
	}
}}

// longestLook keeps a call of Fire well within a server's patience.
const longestLook = time.Second

// Records fires due records. The zero value is ready, and one goroutine at a time may use it.
type Records struct {
	// stuck has the targets whose notes could not be folded, as when a caller's transaction has
	// locked a batch. For a while their notes are put off untried, so as to hold up no others.
	stuck map[string]time.Time
}

// Fire acts on some of the records that are due. It returns when to look
// again, or zero if no record has a Due. It does nothing until one is overdue by patience.
func (t *Records) Fire(ctx context.Context, e *lifecycle.Engine, patience time.Duration) (next store.Time, err error) {
	first, err := e.Store.DueRecords(ctx, store.EndOfTime, 1)
	if err != nil || len(first) == 0 {
		return 0, err
	}
	now, err := e.Now(ctx)
	if err != nil || first[0].Due.Add(patience) > now {
		return first[0].Due.Add(patience), err
	}
	// While records keep coming due, as the notes of a busy gate do, a round trip is saved.
	for began := now; now.Sub(began) < longestLook; now = e.Estimate() {
		due, err := e.Store.DueRecords(ctx, now, txn.Page/2)
		if err != nil {
			return 0, err
		}
		fired, err := t.fire(ctx, e, due)
		switch {
		case fired == 0 && len(due) > 0:
			return now.Add(lifecycle.StuckPause), err
		case fired == 0, err != nil, patience > 0, now == e.Estimate():
			return now, err
		}
	}
	return now, nil
}

// whenDue returns the rule that fires those of some records that are still due.
func whenDue(fire func(*lifecycle.Tx, []string)) func(*lifecycle.Tx, []store.Record) {
	return func(tx *lifecycle.Tx, due []store.Record) {
		fire(tx, slices.DeleteFunc(reread(tx, due), func(key string) bool {
			r := tx.Record(key)
			return !r.Exists || r.Due == 0 || r.Due > tx.Now
		}))
	}
}

// reread brings records that were read before the Tx into it. The first try trusts that read.
func reread(tx *lifecycle.Tx, records []store.Record) (keys []string) {
	if !tx.Repeat {
		tx.AdoptRecords(records...)
	}
	keys = keysOf(records)
	tx.LoadRecords(keys...)
	return keys
}

// FoldNotes folds notes whether or not they are due. That is for a server that stops, and may
// be the last, and for notes from a clock that has since stepped back.
func FoldNotes(ctx context.Context, e *lifecycle.Engine) error {
	tx := e.Read(ctx)
	notes := slices.Concat(tx.Scan(keyspace.GateNote, "", txn.Page), tx.Scan(keyspace.BatchNote, "", txn.Page))
	_, err := new(Records).fire(ctx, e, notes)
	return errors.Join(tx.Err, err)
}

// fire returns how many of the records it has acted on.
func (t *Records) fire(ctx context.Context, e *lifecycle.Engine, due []store.Record) (fired int, err error) {
	maps.DeleteFunc(t.stuck, func(_ string, until time.Time) bool { return time.Now().After(until) })
	for _, c := range append(slices.Clip(classes), others) {
		// One note stands for all those of its target, which a fold reads itself.
		var firsts, untried []store.Record
		seen := map[string]bool{}
		due = slices.DeleteFunc(due, func(r store.Record) bool {
			if !strings.HasPrefix(r.Key, c.prefix) {
				return false
			}
			subject := c.subject(r.Key)
			if _, stuck := t.stuck[subject]; stuck {
				untried = append(untried, r)
			} else if !seen[subject] {
				firsts, seen[subject] = append(firsts, r), true
			}
			return true
		})
		left, failure := lifecycle.Each(ctx, e, whenDue(putOff(stuckFor)), untried)
		fired, err = fired+len(untried)-len(left), errors.Join(err, failure)
		for group := range slices.Chunk(firsts, c.group) {
			left, failure := lifecycle.Each(ctx, e, c.rule(), group)
			if c.isNote() && (failure == nil || txn.BlamesItems(failure)) {
				t.markStuck(c, left)
			} else if errors.Is(failure, codec.ErrDamaged) {
				left, failure = nil, c.fireSingly(ctx, e, left)
			}
			fired, err = fired+len(group)-len(left), errors.Join(err, failure)
		}
	}
	return fired, err
}

const stuckFor = time.Second

func (t *Records) markStuck(c class, notes []store.Record) {
	for _, r := range notes {
		if t.stuck == nil {
			t.stuck = map[string]time.Time{}
		}
		t.stuck[c.subject(r.Key)] = time.Now().Add(stuckFor)
	}
}

func (c class) isNote() bool { return c.prefix == keyspace.GateNote || c.prefix == keyspace.BatchNote }

// subject returns what a record is about: itself, or a note's target.
func (c class) subject(key string) string {
	if c.isNote() {
		return c.prefix + txn.NoteTarget(c.prefix, key)
	}
	return key
}

func (c class) rule() func(*lifecycle.Tx, []store.Record) {
	if !c.isNote() {
		return whenDue(c.fire)
	}
	return func(tx *lifecycle.Tx, notes []store.Record) { c.fire(tx, keysOf(notes)) }
}

// fireSingly finds the damaged ones among some records, and puts them off.
func (c class) fireSingly(ctx context.Context, e *lifecycle.Engine, due []store.Record) (err error) {
	setAside := func(tx *lifecycle.Tx, keys []string) {
		putOff(time.Minute)(tx, keys)
		if c.prefix == keyspace.Schedule {
			schedule.DeclareAgain(tx.Tx)
		}
	}
	for one := range slices.Chunk(due, 1) {
		_, failure := lifecycle.Each(ctx, e, c.rule(), one)
		if errors.Is(failure, codec.ErrDamaged) {
			_, notPutOff := lifecycle.Each(ctx, e, whenDue(setAside), one)
			failure = errors.Join(fmt.Errorf("record %q is put off: %w", one[0].Key, failure), notPutOff)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// putOff returns the rule that leaves records alone for a while.
func putOff(d time.Duration) func(*lifecycle.Tx, []string) {
	return func(tx *lifecycle.Tx, keys []string) {
		for _, key := range keys {
			r := tx.Record(key)
			r.Put(r.Value, tx.Now.Add(d))
		}
	}
}

func keysOf(records []store.Record) (keys []string) {
	for _, r := range records {
		keys = append(keys, r.Key)
	}
	return keys
}
