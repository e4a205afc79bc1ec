//go:build unix

package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/store"
)

// storeAhead sets the store's clock apart from every process's own, so that any
// use of the wrong one shows.
const storeAhead = time.Hour

// tap is the store as one process sees it. It copies outcomes, heartbeats and
// dismissals to the ledger, and on demand skews the clock and loses replies.
type tap struct {
	store.Store
	ledger        *ledger
	skew          atomic.Int64
	repliesToLose atomic.Int64
}

func (t *tap) Now(ctx context.Context) (store.Time, error) {
	now, err := t.Store.Now(ctx)
	return now.Add(storeAhead + time.Duration(t.skew.Load())), err
}

// reply follows a successful write of so many jobs. It returns an error if the reply is to be lost.
func (t *tap) reply(jobs int) error {
	if jobs > 0 && t.repliesToLose.Add(-1) >= 0 {
		return fmt.Errorf("the reply was dropped: %w", store.ErrUnknown)
	}
	return nil
}

func (t *tap) Insert(ctx context.Context, jobs []store.Job) error {
	if err := t.Store.Insert(ctx, jobs); err != nil {
		return err
	}
	return t.reply(len(jobs))
}

func (t *tap) Exchange(ctx context.Context, x store.Exchange) (refused []store.ID, claimed []store.Job, err error) {
	if refused, claimed, err = t.Store.Exchange(ctx, x); err != nil {
		return nil, nil, err
	}
	t.noteOutcomes(x.Put, refused)
	if err := t.reply(len(x.Put) + len(claimed)); err != nil {
		return nil, nil, err
	}
	return refused, claimed, nil
}

func (t *tap) Commit(ctx context.Context, c store.Change) error {
	// What a change removes is noted first, since its reply may never come.
	t.noteOutcomes(c.DeleteJobs, nil)
	if server, ok := pulseIn(c.DeleteRecords); ok {
		t.ledger.add(entry{Dismissal: &dismissal{server}})
	}
	sent := t.ledger.now()
	if err := t.Store.Commit(ctx, c); err != nil {
		return err
	}
	t.noteOutcomes(c.PutJobs, nil)
	if server, ok := pulseIn(c.PutRecords); ok {
		t.ledger.add(entry{At: sent, Heartbeat: &heartbeat{server}})
	}
	return t.reply(len(c.PutJobs))
}

func pulseIn(records []store.Record) (server store.ID, found bool) {
	for _, r := range records {
		if strings.HasPrefix(r.Key, keyspace.Heartbeat) {
			return keyspace.IDAtEnd(r.Key), true
		}
	}
	return server, false
}

func (t *tap) noteOutcomes(jobs []store.Job, except []store.ID) {
	var entries []entry
	for _, stored := range jobs {
		if !stored.State.Ended() || slices.Contains(except, stored.ID) {
			continue
		}
		j := job.Load(stored)
		o := &outcome{
			Serial: serial(j.Tick), Job: errand.ID(j.ID), State: errand.State(job.StateName(j.State)),
			Claims: j.Claims, Result: string(j.Result), Losses: j.Losses, Succeeded: j.Members.Succeeded,
		}
		for _, h := range j.Headers {
			if n, err := strconv.ParseInt(h.Value, 10, 64); err == nil && h.Name == serialHeader {
				o.Serial = serial(n)
			}
		}
		if strings.HasPrefix(j.Kind, kindPrefix) || j.IsBatch {
			entries = append(entries, entry{Outcome: o})
		}
	}
	t.ledger.add(entries...)
}
