package redisstore

import (
	"context"
	"slices"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// maxWork is the most jobs that one page looks at.
const maxWork = 2000

// A search by label doubles its reads until it meets a job larger than largeJob.
const largeJob = 16 << 10

type lister = query.Lister

// JobsByID implements [store.Store].
func (s *Store) JobsByID(ctx context.Context, ids []store.ID, withArgs bool, maxBytes int) ([]store.Job, error) {
	entries := make([]entry, len(ids))
	for i, id := range ids {
		entries[i].ID = id
	}
	jobs, err := s.load(ctx, entries, store.Page{WithArgs: withArgs, MaxBytes: maxBytes})
	return slices.DeleteFunc(jobs, func(job store.Job) bool { return job.Version == 0 }), err
}

// Heads implements [store.Store].
func (s *Store) Heads(ctx context.Context) (heads []store.Head, err error) {
	shelves, err := s.shelves(ctx, &everyEnqueued)
	if err != nil {
		return nil, err
	}
	indexes := s.indexesOf(shelves)
	pages, err := s.pages(ctx, indexes, &everyEnqueued, nil, 1)
	for i, x := range indexes {
		for _, first := range pages[x] {
			heads = append(heads, store.Head{Lane: shelves[i].lane, Since: first.Time})
		}
	}
	return query.Heads(heads), err
}

var everyEnqueued = query.New(store.Filter{States: []store.State{store.Enqueued}, Order: store.Oldest}, store.Page{})

// list merges the indexes that hold the jobs of q.
func (s *Store) list(ctx context.Context, q query.Query) (jobs []store.Job, cursor string, err error) {
	after, err := q.Start()
	if err != nil {
		return nil, "", err
	}
	q.Limit = min(max(q.Limit, 1), maxWork)
	if q.By == query.ByLabel {
		return s.listByLabel(ctx, q, after)
	}
	indexes := []*index{{key: s.keys.due}}
	if q.By != query.ByDue {
		shelves, err := s.shelves(ctx, &q)
		if err != nil {
			return nil, "", err
		}
		indexes = s.indexesOf(shelves)
	}
	entries, err := s.first(ctx, indexes, &q, after, q.Limit+1)
	if err != nil {
		return nil, "", err
	}
	if len(entries) > q.Limit {
		entries, cursor = entries[:q.Limit], entries[q.Limit-1].Cursor()
	}
	loaded, err := s.load(ctx, entries, q.Page)
	if err != nil {
		return nil, "", err
	}
	jobs = loaded[:0]
	for i, job := range loaded {
		if entries[i].describes(&job) && q.OwnedBy(job.Owner) {
			jobs = append(jobs, job)
		}
	}
	return jobs, cursor, nil
}

// describes reports whether job has not moved since e was read.
func (e entry) describes(job *store.Job) bool {
	if e.index.state == 0 {
		return job.Version != 0 && job.Due == e.Time
	}
	return job.State == e.index.state && job.Changed == e.Time
}

// listByLabel reads a label's jobs in order of ID, and filters them here.
func (s *Store) listByLabel(ctx context.Context, q query.Query, after *query.Position) (jobs []store.Job, cursor string, err error) {
	next := func(n int) ([]entry, error) { return s.labelled(ctx, &q, after, n) }
	narrowed, bytes := false, 0
	for n, work := q.Limit+1, 0; work < maxWork; {
		entries, err := next(n)
		if err != nil {
			return nil, "", err
		}
		loaded, err := s.load(ctx, entries, q.Page)
		if err != nil {
			return nil, "", err
		}
		for i, job := range loaded {
			if job.Version != 0 && q.Selects(job.State, job.Lane) && q.Spans(job.Changed) {
				if len(jobs) == q.Limit {
					return jobs, after.Cursor(), nil
				}
				jobs, bytes = append(jobs, job), bytes+job.Size()
			}
			if query.TooLarge(bytes, q.MaxBytes) {
				return nil, "", store.ErrTooLarge
			}
			after = &entries[i].Position
		}
		if len(entries) < n {
			return jobs, "", nil
		}
		work += n
		if !slices.ContainsFunc(loaded, func(job store.Job) bool { return job.Size() > largeJob }) {
			n = min(2*n, chunk)
		}

		// The label is large and its matches are sparse: the shelves may hold fewer.
		if !narrowed && work >= chunk/2 {
			narrowed = true
			few, ok, err := s.fewLabelled(ctx, &q)
			if err != nil {
				return nil, "", err
			}
			if ok {
				next = func(n int) ([]entry, error) {
					rest := slices.DeleteFunc(slices.Clone(few), func(e entry) bool { return q.Compare(e.Position, *after) <= 0 })
					return rest[:min(n, len(rest))], nil
				}
			}
		}
	}
	return jobs, after.Cursor(), nil
}

// labelled returns the first n entries of a label that follow after.
func (s *Store) labelled(ctx context.Context, q *query.Query, after *query.Position, n int) ([]entry, error) {
	label := q.Label
	args := []any{s.keys.labels, "[" + label + "\x00", "(" + label + "\x01", n}
	if q.Order == store.Newest {
		args[1], args[2] = args[2], args[1]
		args = append(args, "REV")
	}
	if after != nil {
		args[1] = "(" + labelMember(label, after.ID)
	}
	r, err := s.read(ctx, "range", args...)
	if err != nil {
		return nil, err
	}
	names, x := r.column(0), &index{key: s.keys.labels, label: label}
	entries := make([]entry, len(names))
	for i := range entries {
		entries[i].index = x
		copy(entries[i].ID[:], names.text(i)[len(label)+1:])
	}
	return entries, nil
}

// fewLabelled returns all the entries of q's label that its other filters allow,
// in order of ID, if those filters leave only a few jobs.
func (s *Store) fewLabelled(ctx context.Context, q *query.Query) (few []entry, ok bool, err error) {
	shelves, err := s.shelves(ctx, q)
	if err != nil {
		return nil, false, err
	}
	candidates, err := s.first(ctx, s.indexesOf(shelves), q, nil, maxWork)
	if err != nil || len(candidates) == maxWork {
		return nil, false, err
	}
	x := &index{key: s.keys.labels, label: q.Label}
	members := make([]member, len(candidates))
	for i, c := range candidates {
		candidates[i] = entry{query.Position{ID: c.ID}, x}
		members[i] = candidates[i].member()
	}
	scores, err := s.scores(ctx, members)
	if err != nil {
		return nil, false, err
	}
	for i, c := range candidates {
		if scores.has(i) {
			few = append(few, c)
		}
	}
	slices.SortFunc(few, orderOf(q))
	return slices.Compact(few), true, nil
}
