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
	bringForward func(tx *lifecycle.Tx, key string) // is nil if its times may stay ahead
}

// classes is in the order in which they are fired.
var classes = []class{
	{keyspace.Schedule, 100, schedule.Tick, schedule.BringForward},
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

// FireRecords acts on some of the records that are due. It returns when to look
// again, or zero if no record has a Due.
func FireRecords(ctx context.Context, e *lifecycle.Engine) (next store.Time, err error) {
	first, err := e.Store.DueRecords(ctx, store.EndOfTime, 1)
	if err != nil || len(first) == 0 {
		return 0, err
	}
	now, err := e.Now(ctx)
	if err != nil || first[0].Due > now {
		return first[0].Due, err
	}
	due, err := e.Store.DueRecords(ctx, now, txn.Page/2)
	fired := 0
	for _, c := range append(slices.Clip(classes), others) {
		var own []store.Record
		due = slices.DeleteFunc(due, func(r store.Record) bool {
			if strings.HasPrefix(r.Key, c.prefix) {
				own = append(own, r)
			}
			return strings.HasPrefix(r.Key, c.prefix)
		})
		for group := range slices.Chunk(own, c.group) {
			left, failure := lifecycle.Each(ctx, e, whenDue(c.fire), group)
			if errors.Is(failure, codec.ErrDamaged) {
				left, failure = nil, c.fireSingly(ctx, e, left)
			}
			fired, err = fired+len(group)-len(left), errors.Join(err, failure)
		}
	}
	if fired == 0 {
		return now.Add(lifecycle.StuckPause), err
	}
	return now, err
}

// fireSingly finds the damaged ones among some records, and puts them off.
func (c class) fireSingly(ctx context.Context, e *lifecycle.Engine, due []store.Record) (err error) {
	for one := range slices.Chunk(due, 1) {
		_, failure := lifecycle.Each(ctx, e, whenDue(c.fire), one)
		if errors.Is(failure, codec.ErrDamaged) {
			_, notPutOff := lifecycle.Each(ctx, e, whenDue(putOff), one)
			failure = errors.Join(fmt.Errorf("record %q is put off: %w", one[0].Key, failure), notPutOff)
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
