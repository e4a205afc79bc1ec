package stats

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Each server adds its attempts, by kind, to records of its own: one for the hour and one
// for the day. No other server writes those. Once a period is over, one server moves the
// others' figures into its own record, so that a reader's cost does not grow with the servers.
const (
	// crowdedPeriod is the number of records at which a period is merged before it is over,
	// as when short-lived servers come and go.
	crowdedPeriod = 32
)

// A series is the records of periods of one length.
type series struct {
	prefix string
	period store.Time
	life   time.Duration // from a period's start
}

var (
	hourly = series{keyspace.KindsByHour, hour, 26 * time.Hour}
	daily  = series{keyspace.KindsByDay, 24 * hour, statsLife}
)

// periodPrefix starts the keys of the period that holds t. A server's ID follows.
func (s series) periodPrefix(t store.Time) string {
	return fmt.Sprintf("%s%08d/", s.prefix, t/s.period)
}

// Attempts is what is counted of a kind's attempts.
type Attempts struct {
	Tally
	Run, Wait Histogram
	unknown   [][]byte // It holds the fields of a later version, which only that can add up.
}

// ByKind has the attempts of each kind that had any.
type ByKind map[string]*Attempts

// Of returns a kind's figures, to add to.
func (r ByKind) Of(kind string) *Attempts {
	k := r[kind]
	if k == nil {
		k = new(Attempts)
		r[kind] = k
	}
	return k
}

// Encode returns the stored form. Two of those, one after the other, are that of their sum.
func (r ByKind) Encode() []byte {
	var all, one codec.Codec
	for kind, k := range r {
		one.Buf = one.Buf[:0]
		codec.Text(&one, 1, &kind)
		codec.Number(&one, 2, &k.Succeeded)
		codec.Number(&one, 3, &k.Failed)
		k.Run.fields(&one, 4, 5)
		k.Wait.fields(&one, 6, 7)
		all.Frame(1, one.Buf)
		for _, fields := range k.unknown {
			one.Buf = one.Buf[:0]
			codec.Text(&one, 1, &kind)
			one.Unknown(&fields)
			all.Frame(1, one.Buf)
		}
	}
	return all.Buf
}

// Add adds encoded figures, as far as they are undamaged.
func (r ByKind) Add(encoded []byte) {
	for all := codec.Reader(encoded); all.Has(1, false); {
		var kind string
		var t Tally
		one := codec.Reader(all.Take())
		codec.Text(&one, 1, &kind)
		if kind == "" {
			return
		}
		codec.Number(&one, 2, &t.Succeeded)
		codec.Number(&one, 3, &t.Failed)
		k := r.Of(kind)
		k.Succeeded, k.Failed = k.Succeeded+t.Succeeded, k.Failed+t.Failed
		k.Run.fields(&one, 4, 5)
		k.Wait.fields(&one, 6, 7)
		if len(one.Buf) > 0 {
			k.unknown = append(k.unknown, one.Buf)
		}
	}
}

func sumOf(encoded ...[]byte) []byte {
	sum := ByKind{}
	for _, part := range encoded {
		sum.Add(part)
	}
	return sum.Encode()
}

// AddKinds counts encoded figures into a server's records of the current hour and day.
func AddKinds(ctx context.Context, db *txn.DB, server store.ID, figures []byte) error {
	return db.Update(ctx, func(tx *txn.Tx) error {
		if tx.Unsure {
			return nil // To count too few is better than to count twice.
		}
		for _, s := range []series{hourly, daily} {
			r := tx.Record(s.periodPrefix(tx.Now) + keyspace.Hex(server))
			r.Put(sumOf(r.Value, figures), (tx.Now / s.period * s.period).Add(s.life))
		}
		return nil
	})
}

// MergeKinds moves the figures of each period that is over, or crowded, into one record of the server's.
func MergeKinds(ctx context.Context, db *txn.DB, server store.ID) error {
	now, err := db.Now(ctx)
	if err != nil {
		return err
	}
	for _, s := range []series{hourly, daily} {
		records, err := db.ScanAll(ctx, s.prefix)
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
			err := db.Try(ctx, 1, nil, func(tx *txn.Tx) error {
				mergeInto(tx, keys[:min(len(keys), txn.Page)], period+keyspace.Hex(server))
				return nil
			})
			if err != nil && !txn.IsConflict(err) {
				return err
			}
		}
	}
	return nil
}

func mergeInto(tx *txn.Tx, keys []string, into string) {
	tx.LoadRecords(keys...)
	own := tx.Record(into)
	parts, due := [][]byte{own.Value}, own.Due
	for _, key := range keys {
		if r := tx.Record(key); r.Exists && key != into {
			parts, due = append(parts, r.Value), r.Due
			r.Delete()
		}
	}
	if len(parts) > 1 {
		own.Put(sumOf(parts...), due)
	}
}

// KindsSince sums the attempts from the hour of since on, or if that is too long ago, from its day.
func KindsSince(ctx context.Context, db *txn.DB, since store.Time) (ByKind, error) {
	now, err := db.Now(ctx)
	if err != nil {
		return nil, err
	}
	s := daily
	if now.Sub(since) < hourly.life-time.Hour {
		s = hourly
	}
	tx, sum := db.Read(ctx), ByKind{}
	for after := s.periodPrefix(since); ; {
		records := tx.Scan(s.prefix, after, txn.Page)
		for _, r := range records {
			sum.Add(r.Value)
			after = r.Key
		}
		if len(records) < txn.Page {
			return sum, tx.Err
		}
	}
}
