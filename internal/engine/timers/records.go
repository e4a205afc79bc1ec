package timers

import (
	"context"
	"errors"
	"fmt"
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
	{keyspace.GateNote, 500, (*lifecycle.Tx).FoldGates, (*lifecycle.Tx).BringRecordForward},
	{keyspace.BatchNote, 500, (*lifecycle.Tx).FoldBatches, (*lifecycle.Tx).BringRecordForward},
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
			putOff(tx, []string{key})
		}
	}
}}

// longestLook keeps a call of FireRecords well within a server's patience.
const longestLook = time.Second

// FireRecords acts on some of the records that are due. It returns when to look
// again, or zero if no record has a Due. It does nothing until one is overdue by patience.
func FireRecords(ctx context.Context, e *lifecycle.Engine, patience time.Duration) (next store.Time, err error) {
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
		fired, err := fire(ctx, e, due)
		switch {
		case fired == 0 && len(due) > 0:
			return now.Add(lifecycle.StuckPause), err
		case fired == 0, err != nil, patience > 0, now == e.Estimate():
			return now, err
		}
	}
	return now, nil
}

// FoldNotes is for a server that stops, and may be the last. It fires only notes.
func FoldNotes(ctx context.Context, e *lifecycle.Engine) error {
	tx := e.Read(ctx)
	notes := slices.Concat(tx.Scan(keyspace.GateNote, "", txn.Page), tx.Scan(keyspace.BatchNote, "", txn.Page))
	_, err := fire(ctx, e, notes)
	return errors.Join(tx.Err, err)
}

// fire returns how many of the records it has acted on.
func fire(ctx context.Context, e *lifecycle.Engine, due []store.Record) (fired int, err error) {
	for _, c := range append(slices.Clip(classes), others) {
		isOwn := func(r store.Record) bool { return strings.HasPrefix(r.Key, c.prefix) }
		own := slices.DeleteFunc(slices.Clone(due), func(r store.Record) bool { return !isOwn(r) })
		due = slices.DeleteFunc(due, isOwn)
		for group := range slices.Chunk(own, c.group) {
			left, failure := lifecycle.Each(ctx, e, whenDue(c.fire), group)
			if errors.Is(failure, codec.ErrDamaged) {
				left, failure = nil, c.fireSingly(ctx, e, left)
			}
			fired, err = fired+len(group)-len(left), errors.Join(err, failure)
		}
	}
	return fired, err
}

// fireSingly finds the damaged ones among some records, and puts them off.
func (c class) fireSingly(ctx context.Context, e *lifecycle.Engine, due []store.Record) (err error) {
	for _, r := range due {
		_, failure := lifecycle.Each(ctx, e, whenDue(c.fire), []store.Record{r})
		if errors.Is(failure, codec.ErrDamaged) {
			_, notPutOff := lifecycle.Each(ctx, e, whenDue(putOff), []store.Record{r})
			failure = errors.Join(fmt.Errorf("record %q is put off: %w", r.Key, failure), notPutOff)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// putOff leaves records that this version cannot act on alone for a minute.
func putOff(tx *lifecycle.Tx, keys []string) {
	for _, key := range keys {
		r := tx.Record(key)
		r.Put(r.Value, tx.Now.Add(time.Minute))
	}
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
	for _, r := range records {
		keys = append(keys, r.Key)
	}
	tx.LoadRecords(keys...)
	return keys
}
