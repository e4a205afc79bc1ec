package memstore

import (
	"context"
	"math"
	"slices"

	"github.com/errand/errand/store"
)

// Insert stores new jobs. It passes over an ID that is stored already.
func (s *Store) Insert(ctx context.Context, jobs []store.Job) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.mu.Unlock()
	for i := range jobs {
		if s.jobs.find(&jobs[i].ID) == nil {
			s.jobs.put(&jobs[i])
		}
	}
	return nil
}

// Exchange writes the jobs of x.Put that are not stale, and then claims.
func (s *Store) Exchange(ctx context.Context, x store.Exchange) (refused []store.ID, claimed []store.Job, err error) {
	if err := s.lock(ctx); err != nil {
		return nil, nil, err
	}
	defer s.mu.Unlock()
	for i := range x.Put {
		put := &x.Put[i]
		if j := s.jobs.find(&put.ID); j != nil && j.Version == put.Version {
			s.jobs.update(j, put)
		} else {
			refused = append(refused, put.ID)
		}
	}
	for _, want := range x.Want {
		next := s.jobs.nextToClaim(want)
		claimed = slices.Grow(claimed, len(next))
		for _, k := range next {
			j := k.job
			s.jobs.update(j, &store.Job{State: store.Running, Owner: x.Owner, Claims: j.Claims + 1, Changed: x.Now, Meta: j.Meta})
			claimed = append(claimed, j.export(true))
		}
	}
	return refused, claimed, nil
}

func (t *jobTable) nextToClaim(want store.Want) []key {
	t.wants++
	var indexes []*index
	for _, kind := range want.Kinds {
		if l := t.lanes[store.Lane{Queue: want.Queue, Kind: kind}]; l != nil && l.lastWant != t.wants {
			l.lastWant = t.wants
			indexes = appendFilled(appendFilled(indexes, l.byPriority), l.byState[store.Enqueued])
		}
	}
	return first(indexes, want.N, compareClaims, func(x *index, after *key, take func(key) bool) {
		x.walk(after, false, take)
	})
}

// Commit applies all of c, or none of it and returns store.ErrConflict.
func (s *Store) Commit(ctx context.Context, c store.Change) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.mu.Unlock()
	jobs, records := s.jobs, s.records
	if slices.ContainsFunc(slices.Concat(c.PutJobs, c.DeleteJobs, c.CheckJobs), jobs.stale) ||
		slices.ContainsFunc(slices.Concat(c.PutRecords, c.DeleteRecords, c.CheckRecords), records.stale) {
		return store.ErrConflict
	}

	for i := range c.PutJobs {
		jobs.put(&c.PutJobs[i])
	}
	for i := range c.DeleteJobs {
		if j := jobs.find(&c.DeleteJobs[i].ID); j != nil {
			jobs.delete(j)
		}
	}
	for _, prefix := range c.DeletePrefixes {
		for _, r := range records.scan(prefix, store.PrefixEnd(prefix), math.MaxInt) {
			records.delete(r.Key)
		}
	}
	for _, r := range c.DeleteRecords {
		records.delete(r.Key)
	}
	for _, r := range c.PutRecords {
		records.put(r)
	}
	return nil
}
