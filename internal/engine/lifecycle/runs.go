package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/store"
)

// Each server adds its attempts, by kind, to records of its own: one for the hour and one
// for the day. No other server writes those. Once a period is over, one server moves the
// others' figures into its own record, so that a reader's cost does not grow with the servers.
const (
	hourlyRunsPrefix = ExpiringPrefix + "runs/hour/"
	dailyRunsPrefix  = ExpiringPrefix + "runs/day/"
	// crowdedPeriod is the number of records at which a period is merged before it is over,
	// as when short-lived servers come and go.
	crowdedPeriod = 32
)

// A runsSeries is the records of periods of one length.
type runsSeries struct {
	prefix string
	period store.Time
	life   time.Duration // from a period's start
}

var (
	hourlyRuns = runsSeries{hourlyRunsPrefix, hour, 26 * time.Hour}
	dailyRuns  = runsSeries{dailyRunsPrefix, 24 * hour, statsLife}
)

// periodPrefix starts the keys of the period that holds t. A server's ID follows.
func (s runsSeries) periodPrefix(t store.Time) string {
	return fmt.Sprintf("%s%08d/", s.prefix, t/s.period)
}

// KindRuns is what is counted of a kind's attempts.
type KindRuns struct {
	Tally
	Run, Wait Histogram
}

// Runs has the attempts of each kind that had any.
type Runs map[string]*KindRuns

// Of returns a kind's figures, to add to.
func (r Runs) Of(kind string) *KindRuns {
	k := r[kind]
	if k == nil {
		k = new(KindRuns)
		r[kind] = k
	}
	return k
}

// Encode returns the stored form. Two of those, one after the other, are that of their sum.
func (r Runs) Encode() []byte {
	var all, one codec
	for kind, k := range r {
		one.buf = one.buf[:0]
		text(&one, 1, &kind)
		number(&one, 2, &k.Succeeded)
		number(&one, 3, &k.Failed)
		k.Run.fields(&one, 4, 5)
		k.Wait.fields(&one, 6, 7)
		all.frame(1, one.buf)
	}
	return all.buf
}

// Add adds encoded runs, as far as they are undamaged.
func (r Runs) Add(encoded []byte) {
	for all := reader(encoded); all.has(1, false); {
		var kind string
		var t Tally
		one := reader(all.take())
		text(&one, 1, &kind)
		if kind == "" {
			return
		}
		number(&one, 2, &t.Succeeded)
		number(&one, 3, &t.Failed)
		k := r.Of(kind)
		k.Succeeded, k.Failed = k.Succeeded+t.Succeeded, k.Failed+t.Failed
		k.Run.fields(&one, 4, 5)
		k.Wait.fields(&one, 6, 7)
	}
}

func sumOfRuns(encoded ...[]byte) []byte {
	sum := Runs{}
	for _, part := range encoded {
		sum.Add(part)
	}
	return sum.Encode()
}

// Waited returns how long a claimed job had waited for a worker.
func (j *Job) Waited() time.Duration {
	var last []byte
	for events := reader(j.history.events); events.has(1, false); {
		last = events.take()
	}
	enqueued, event := j.Changed, reader(last)
	number(&event, 1, &enqueued)
	return time.Duration(j.Changed-enqueued) * time.Microsecond
}

// AddRuns counts encoded runs into a server's records of the current hour and day.
func (e *Engine) AddRuns(ctx context.Context, server store.ID, runs []byte) error {
	return e.update(ctx, func(tx *txn) error {
		if tx.unsure {
			return nil // better short than double
		}
		for _, s := range []runsSeries{hourlyRuns, dailyRuns} {
			r := tx.record(s.periodPrefix(tx.now) + hexID(server))
			r.put(sumOfRuns(r.Value, runs), (tx.now / s.period * s.period).Add(s.life))
		}
		return nil
	})
}

// MergeRuns moves the figures of each period that is over, or crowded, into one record of the server's.
func (e *Engine) MergeRuns(ctx context.Context, server store.ID) error {
	now, err := e.Now(ctx)
	if err != nil {
		return err
	}
	for _, s := range []runsSeries{hourlyRuns, dailyRuns} {
		records, err := e.ScanAll(ctx, s.prefix)
		if err != nil {
			return err
		}
		byPeriod := map[string][]string{}
		for _, r := range records {
			period := r.Key[:strings.LastIndex(r.Key, "/")+1]
			byPeriod[period] = append(byPeriod[period], r.Key)
		}
		for _, period := range slices.Sorted(maps.Keys(byPeriod)) {
			keys := byPeriod[period]
			if len(keys) == 1 || period == s.periodPrefix(now) && len(keys) < crowdedPeriod {
				continue
			}
			// After a conflict another server is at it, or the next hour will do.
			err := e.try(ctx, 1, nil, func(tx *txn) error {
				tx.mergeRuns(keys[:min(len(keys), page)], period+hexID(server))
				return nil
			})
			if err != nil && !isConflict(err) {
				return err
			}
		}
	}
	return nil
}

func (tx *txn) mergeRuns(keys []string, into string) {
	tx.loadRecords(keys...)
	own := tx.record(into)
	parts, due := [][]byte{own.Value}, own.Due
	for _, key := range keys {
		if r := tx.record(key); r.exists && key != into {
			parts, due = append(parts, r.Value), r.Due
			r.delete()
		}
	}
	if len(parts) > 1 {
		own.put(sumOfRuns(parts...), due)
	}
}

// RunsSince sums the attempts from the hour of since on, or if that is too long ago, from its day.
func (e *Engine) RunsSince(ctx context.Context, since store.Time) (Runs, error) {
	now, err := e.Now(ctx)
	if err != nil {
		return nil, err
	}
	s := dailyRuns
	if now.Sub(since) < hourlyRuns.life-time.Hour {
		s = hourlyRuns
	}
	tx, sum := e.reading(ctx), Runs{}
	for after := s.periodPrefix(since); ; {
		records := tx.scan(s.prefix, after, page)
		for _, r := range records {
			sum.Add(r.Value)
			after = r.Key
		}
		if len(records) < page {
			return sum, tx.err
		}
	}
}
