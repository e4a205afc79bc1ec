package testrig

import (
	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

// MustEnqueue stores a job.
func (r *Rig) MustEnqueue(request errand.Request) errand.ID {
	r.T.Helper()
	id, err := r.Enqueue(r.Ctx, request)
	r.Check(err)
	return id
}

// Add stores a [Chore].
func (r *Rig) Add(name string, opts ...errand.Option) errand.ID {
	r.T.Helper()
	return r.MustEnqueue(Chore.With(name, opts...))
}

// AddAll stores jobs in one call.
func (r *Rig) AddAll(requests []errand.Request) []errand.ID {
	r.T.Helper()
	ids, err := r.EnqueueMany(r.Ctx, requests)
	r.Check(err)
	return ids
}

// MustRequeue requeues a job, and returns the ID of the job that will run.
func (r *Rig) MustRequeue(id errand.ID) errand.ID {
	r.T.Helper()
	run, err := r.Requeue(r.Ctx, id)
	r.Check(err)
	return run
}

// MustJob reads a job.
func (r *Rig) MustJob(id errand.ID) *errand.Job {
	r.T.Helper()
	job, err := r.Job(r.Ctx, id)
	r.Check(err)
	return job
}

// MustSchedule reads a schedule.
func (r *Rig) MustSchedule(name string) *errand.ScheduleInfo {
	r.T.Helper()
	info, err := r.Schedule(r.Ctx, name)
	r.Check(err)
	return &info
}

// Total counts the jobs in some states, or in all.
func (r *Rig) Total(states ...errand.State) int {
	r.T.Helper()
	counts, err := r.Counts(r.Ctx)
	r.Check(err)
	return counts.Total(states...)
}

// FindAll reads every page of a search.
func (r *Rig) FindAll(f errand.Filter) (jobs []*errand.Job) {
	r.T.Helper()
	for more := true; more; more = f.Cursor != "" {
		page, err := r.Find(r.Ctx, f)
		r.Check(err)
		jobs, f.Cursor = append(jobs, page.Jobs...), page.Cursor
	}
	return jobs
}

// Names returns the arguments of the chores that a search finds.
func (r *Rig) Names(f errand.Filter) []string {
	r.T.Helper()
	jobs := r.FindAll(f)
	names := make([]string, len(jobs))
	for i, job := range jobs {
		r.Check(job.DecodeArgs(&names[i]))
	}
	return names
}

// Records counts the stored records under a prefix, to show that none is left behind.
func (r *Rig) Records(prefix string) int {
	r.T.Helper()
	found, err := r.Base.Scan(r.Ctx, prefix, store.PrefixEnd(prefix), 10_000)
	r.Check(err)
	return len(found)
}
