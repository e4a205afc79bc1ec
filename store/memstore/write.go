package memstore

import (
	"context"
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
			s.jobs.create(&jobs[i])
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
		if j := s.jobs.find(&put.ID); j != nil && j.version == put.Version {
			s.jobs.update(j, put)
		} else {
			refused = append(refused, put.ID)
		}
	}
	for _, want := range x.Want {
		next := s.jobs.nextInTurn(want)
		claimed = slices.Grow(claimed, len(next))
		for _, k := range next {
			j := k.job
			s.jobs.update(j, &store.Job{State: store.Running, Owner: x.Owner, Claims: j.claims + 1, Changed: x.Now, Meta: j.meta})
			claimed = append(claimed, j.export(true))
		}
	}
	return refused, claimed, nil
}

func (t *jobTable) nextInTurn(want store.Want) []key {
	t.wants++
	var indexes []*index
	for _, kind := range want.Kinds {
		if l := t.lanes[store.Lane{Queue: want.Queue, Kind: kind}]; l != nil && l.lastWant != t.wants {
			l.lastWant = t.wants
			indexes = l.appendInTurns(indexes)
		}
	}
	return first(indexes, want.N, compareTurns, func(x *index, after *key, take func(key) bool) {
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
	if !jobs.current(c.PutJobs) || !jobs.current(c.DeleteJobs) || !jobs.current(c.CheckJobs) ||
		!records.current(c.PutRecords) || !records.current(c.DeleteRecords) || !records.current(c.CheckRecords) {
		return store.ErrConflict
	}

	for i := range c.PutJobs {
		put := &c.PutJobs[i]
		if j := jobs.find(&put.ID); j != nil {
			jobs.update(j, put)
		} else {
			jobs.create(put)
		}
	}
	for i := range c.DeleteJobs {
		if j := jobs.find(&c.DeleteJobs[i].ID); j != nil {
			jobs.delete(j)
		}
	}
	for _, prefix := range c.DeletePrefixes {
		records.deletePrefix(prefix)
	}
	for _, r := range c.DeleteRecords {
		records.delete(r.Key)
	}
	for _, r := range c.PutRecords {
		records.put(r)
	}
	return nil
}
