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
	staleColumn = iota // Each item is a field and the version that it did not have.
	idColumn
	jobColumn
	argsColumn // It is shorter than the others if the arguments are large.
)

func (s *Store) execute(ctx context.Context, sc script, p *program, x *store.Exchange) (reply, error) {
	return s.write(ctx, sc, p.appendTo(s.newCall(0), x))
}

// Insert implements [store.Store]. On both of its paths it leaves a stored job alone, since
// an insert that timed out may arrive after a commit has stored its jobs.
func (s *Store) Insert(ctx context.Context, jobs []store.Job) error {
	if fitInbox(jobs) {
		return s.push(ctx, jobs)
	}
	return s.Commit(ctx, store.Change{PutJobs: jobs})
}

// Commit implements [store.Store].
func (s *Store) Commit(ctx context.Context, c store.Change) error {
	p := s.newProgram()
	each(c.PutJobs, p.putJob)
	each(c.DeleteJobs, p.deleteJob)
	each(c.CheckJobs, p.checkJob)
	each(c.PutRecords, p.putRecord)
	each(c.DeleteRecords, p.deleteRecord)
	each(c.CheckRecords, p.checkRecord)
	for _, prefix := range c.DeletePrefixes {
		p.prefixes = append(p.prefixes, "["+prefix, "("+store.PrefixEnd(prefix))
	}
	sc := writeScript
	if c.NeedsRoom() {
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

// Exchange implements [store.Store]. Its script writes nothing if a put is
// stale, which is rare, and then runs again without those.
func (s *Store) Exchange(ctx context.Context, x store.Exchange) (refused []store.ID, claimed []store.Job, err error) {
	stale := map[string]bool{}
	isStale := func(job *store.Job) bool {
		return job.Version == 0 || len(stale) > 0 && stale[string(appendCounter(job.ID[:], job.Version))]
	}
	for {
		p := s.newProgram()
		refused = nil
		each(x.Put, func(job *store.Job) {
			if isStale(job) {
				refused = append(refused, job.ID)
			} else {
				p.putJob(job)
			}
		})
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
		for i := range guards {
			stale[guards.text(i)] = true
		}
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
	var lacking []entry
	var lackingAt []int
	for i := range jobs {
		job := &jobs[i]
		copy(job.ID[:], ids.text(i))
		if !decodeJob(job, encoded.text(i)) {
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
