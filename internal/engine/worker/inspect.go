package worker

import (
	"context"
	"maps"
	"slices"

	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

// inspectLoop compares the jobs that the store says the server owns with those
// that it runs. That finds cancels, attempts that have been replaced, and
// claims whose reply was lost.
func (s *Server) inspectLoop(ctx context.Context) {
	var suspects map[attemptKey]bool
	for s.wakeInspect.Wait(ctx) {
		s.call(ctx, "checking running jobs", s.storePatience(), func(ctx context.Context) (err error) {
			suspects, err = s.inspect(ctx, suspects)
			return err
		})
	}
}

// inspect returns the owned jobs that the server knows nothing of. Most have
// just ended or are just being claimed; only a second sighting means a stray.
func (s *Server) inspect(ctx context.Context, suspects map[attemptKey]bool) (map[attemptKey]bool, error) {
	m := s.member.Load()
	s.mu.Lock()
	before, owners := maps.Clone(s.attempts), append(s.formerIDs(m), m.id)
	s.mu.Unlock()
	var owned []store.Job
	for _, owner := range owners {
		jobs, err := s.runningJobs(ctx, owner)
		if err != nil {
			return suspects, err
		}
		owned = append(owned, jobs...)
	}

	unknown := map[attemptKey]bool{}
	var strays []store.Job
	s.mu.Lock()
	for _, j := range owned {
		key := attemptKey{j.ID, j.Claims}
		delete(before, key)
		switch a := s.attempts[key]; {
		case a == nil && suspects[key]:
			strays = append(strays, j)
		case a == nil:
			unknown[key] = true
		case j.Version != a.Job.Version && lifecycle.Load(j).Cancelling != "":
			a.cancel(ErrCancelled)
		}
	}
	s.mu.Unlock()
	for _, a := range before {
		a.mu.Lock()
		if !a.completing {
			a.cancel(lifecycle.ErrLeaseLost)
		}
		a.mu.Unlock()
	}
	if len(strays) == 0 {
		return unknown, nil
	}

	s.exchanging.Lock()
	s.mu.Lock()
	strays = slices.DeleteFunc(strays, func(j store.Job) bool { return s.attempts[attemptKey{j.ID, j.Claims}] != nil })
	s.mu.Unlock()
	s.exchanging.Unlock()
	return unknown, s.handBack(ctx, strays)
}

func (s *Server) handBack(ctx context.Context, strays []store.Job) error {
	return s.engine.Rescue(ctx, strays, lifecycle.Unstarted, "its claim never reached the server", s.Lease)
}

// runningJobs returns the Running jobs of one server, or with the zero ID of all.
func (s *Server) runningJobs(ctx context.Context, owner store.ID) (all []store.Job, err error) {
	q := store.Page{Limit: maxExchange}
	for {
		var found []store.Job
		if found, q.Cursor, err = s.store.RunningJobs(ctx, owner, q); err != nil {
			return nil, err
		}
		all = append(all, found...)
		if q.Cursor == "" {
			return all, nil
		}
	}
}
