package redisstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// The columns of lua/write.lua's reply.
const (
	staleColumn = iota // each a field and the version that it did not have
	idColumn
	jobColumn
	argsColumn // shorter than the others if the arguments are large
)

func (s *Store) execute(ctx context.Context, sc script, p *program, x *store.Exchange) (reply, error) {
	return s.write(ctx, sc, p.appendTo(s.newCall(0), x))
}

// Insert implements [store.Store]. Either way it leaves a stored job alone, since
// an insert that timed out may arrive after a commit has stored its jobs.
func (s *Store) Insert(ctx context.Context, jobs []store.Job) error {
	if fitInbox(jobs) {
		return s.push(ctx, jobs)
	}
	return s.Commit(ctx, store.Change{PutJobs: jobs})
}

// Commit implements [store.Store].
func (s *Store) Commit(ctx context.Context, c store.Change) error {
	p := s.newProgram(len(c.PutJobs))
	each(c.PutJobs, p.putJob)
	each(c.DeleteJobs, p.deleteJob)
	each(c.CheckJobs, p.checkJob)
	each(c.PutRecords, p.putRecord)
	each(c.DeleteRecords, p.deleteRecord)
	each(c.CheckRecords, func(r *store.Record) { p.checkRecord(r) })
	for _, prefix := range c.DeletePrefixes {
		p.deletePrefix(prefix)
	}
	sc := writeScript
	if c.Bulky || onlyAddsWork(c) {
		sc = addScript
	}
	r, err := s.execute(ctx, sc, p, nil)
	if len(r.column(staleColumn)) > 0 {
		return store.ErrConflict
	}
	return err
}

func each[T any](items []T, do func(*T)) {
	for i := range items {
		do(&items[i])
	}
}

// onlyAddsWork reports whether c adds jobs and ends none. One that does both
// must get through a full Redis, or the job could never end.
func onlyAddsWork(c store.Change) bool {
	adds := false
	for i := range c.PutJobs {
		if job := &c.PutJobs[i]; job.Version == 0 {
			adds = true
		} else if job.State.Ended() {
			return false
		}
	}
	return adds && len(c.DeleteJobs) == 0
}

// Exchange implements [store.Store]. Its script writes nothing if a put is
// stale, which is rare, and then runs again without those.
func (s *Store) Exchange(ctx context.Context, x store.Exchange) (refused []store.ID, claimed []store.Job, err error) {
	refuse := func(isStale func(store.Job) bool) {
		x.Put = slices.DeleteFunc(slices.Clone(x.Put), func(job store.Job) bool {
			stale := isStale(job)
			if stale {
				refused = append(refused, job.ID)
			}
			return stale
		})
	}
	if isNew := func(job store.Job) bool { return job.Version == 0 }; slices.ContainsFunc(x.Put, isNew) {
		refuse(isNew)
	}
	for {
		p := s.newProgram(len(x.Put))
		each(x.Put, p.putJob)
		r, err := s.execute(ctx, writeScript, p, &x)
		if err != nil {
			return nil, nil, err
		}
		guards := r.column(staleColumn)
		if len(guards) == 0 {
			if claimed, err = s.decodeClaims(ctx, r); err != nil {
				return nil, nil, fmt.Errorf("%w: %w", store.ErrUnknown, err)
			}
			return refused, claimed, nil
		}
		stale := make(map[string]bool, len(guards))
		for i := range guards {
			stale[guards.text(i)] = true
		}
		refuse(func(job store.Job) bool { return stale[string(appendCounter(job.ID[:], job.Version))] })
	}
}

// decodeClaims returns the jobs of a reply, after reading what it lacks: large
// arguments, and what is left of damaged jobs.
func (s *Store) decodeClaims(ctx context.Context, r reply) ([]store.Job, error) {
	ids, encoded, args := r.column(idColumn), r.column(jobColumn), r.column(argsColumn)
	if len(ids) == 0 {
		return nil, nil
	}
	jobs := make([]store.Job, len(ids))
	var d decoder
	var lacking []entry
	var lackingAt []int
	for i := range jobs {
		job := &jobs[i]
		copy(job.ID[:], ids.text(i))
		if !d.job(job, encoded.text(i)) {
			*job = store.Job{ID: job.ID}
		} else if i < len(args) {
			job.Args = args.bytes(i)
		}
		if job.Args == nil {
			lacking, lackingAt = append(lacking, entry{Position: query.Position{ID: job.ID}}), append(lackingAt, i)
		}
	}
	if len(lacking) == 0 {
		return jobs, nil
	}

	loaded, err := s.load(ctx, lacking, store.Page{WithArgs: true})
	if err != nil {
		return nil, err
	}
	for i, now := range loaded {
		if job := &jobs[lackingAt[i]]; job.Version != 0 && now.Args != nil {
			job.Args = now.Args
		} else {
			*job = now
		}
	}
	return slices.DeleteFunc(jobs, func(job store.Job) bool { return job.State != store.Running }), nil
}
