package redisstore

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/errand/errand/store"
)

// maxWork is the most jobs that one page looks at.
const maxWork = 2000

// largeJob is the size of a job at which a search stops reading ever more at a time.
const largeJob = 16 << 10

// Jobs implements [store.Store].
func (s *Store) Jobs(ctx context.Context, q store.Query) (jobs []store.Job, cursor string, err error) {
	if len(q.IDs) > 0 {
		jobs, err = s.jobsByID(ctx, q)
		return jobs, "", err
	}
	if q.Heads {
		jobs, err = s.heads(ctx)
		return jobs, "", err
	}
	after, err := decodeCursor(q.Cursor)
	if err != nil {
		return nil, "", err
	}
	q.Limit = min(max(q.Limit, 1), maxWork)
	if q.Label != "" {
		return s.jobsByLabel(ctx, q, after)
	}

	indexes := []*index{{key: s.keys.due}}
	if q.Order != store.Soonest {
		shelves, err := s.shelves(ctx, q)
		if err != nil {
			return nil, "", err
		}
		indexes = s.indexesOf(shelves)
	}
	entries, err := s.first(ctx, indexes, walkOf(q), after, q.Limit+1)
	if err != nil {
		return nil, "", err
	}
	if len(entries) > q.Limit {
		entries = entries[:q.Limit]
		cursor = encodeCursor(entries[q.Limit-1])
	}
	loaded, err := s.load(ctx, entries, &q)
	if err != nil {
		return nil, "", err
	}
	jobs = loaded[:0]
	for i, job := range loaded {
		if entries[i].describes(&job) && (q.Owner == store.ID{} || q.Owner == job.Owner) {
			jobs = append(jobs, job)
		}
	}
	return jobs, cursor, nil
}

// describes reports whether job has not moved since e was read.
func (e entry) describes(job *store.Job) bool {
	if e.index.state == 0 {
		return job.Version != 0 && job.Due == e.score
	}
	return job.State == e.index.state && job.Changed == e.score
}

func (s *Store) jobsByID(ctx context.Context, q store.Query) ([]store.Job, error) {
	entries := make([]entry, len(q.IDs))
	for i, id := range q.IDs {
		entries[i].id = id
	}
	jobs, err := s.load(ctx, entries, &q)
	return slices.DeleteFunc(jobs, func(job store.Job) bool { return job.Version == 0 }), err
}

func (s *Store) heads(ctx context.Context) ([]store.Job, error) {
	shelves, err := s.shelves(ctx, store.Query{States: []store.State{store.Enqueued}})
	if err != nil {
		return nil, err
	}
	pages, err := s.pages(ctx, s.indexesOf(shelves), walkOf(store.Query{Order: store.Oldest}), nil, 1)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, page := range pages {
		entries = append(entries, page...)
	}
	jobs, err := s.load(ctx, entries, &store.Query{})
	// One that was claimed meanwhile stands for the next in its lane.
	for i := range jobs {
		jobs[i].Changed = entries[i].score
	}
	return slices.DeleteFunc(jobs, func(job store.Job) bool { return job.Version == 0 }), err
}

// jobsByLabel reads a label's jobs in order of ID, and filters them here.
func (s *Store) jobsByLabel(ctx context.Context, q store.Query, after *entry) (jobs []store.Job, cursor string, err error) {
	w := walkOf(q)
	next := func(after *entry, n int) ([]entry, error) { return s.labelled(ctx, q.Label, w.down, after, n) }
	narrowed, bytes := false, 0
	for n, work := q.Limit+1, 0; work < maxWork; {
		entries, err := next(after, n)
		if err != nil {
			return nil, "", err
		}
		loaded, err := s.load(ctx, entries, &q)
		if err != nil {
			return nil, "", err
		}
		for i, job := range loaded {
			if job.Version != 0 && selects(q, job.State, job.Lane) && w.since <= job.Changed && job.Changed <= w.until &&
				(q.Owner == store.ID{} || q.Owner == job.Owner) {
				if len(jobs) == q.Limit {
					return jobs, encodeCursor(*after), nil
				}
				jobs, bytes = append(jobs, job), bytes+job.Size()
			}
			if q.Exceeded(bytes) {
				return nil, "", store.ErrTooLarge
			}
			after = &entries[i]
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
			few, ok, err := s.fewLabelled(ctx, q)
			if err != nil {
				return nil, "", err
			}
			if ok {
				next = func(after *entry, n int) ([]entry, error) {
					rest := slices.DeleteFunc(slices.Clone(few), func(e entry) bool { return w.compare(e, *after) <= 0 })
					return rest[:min(n, len(rest))], nil
				}
			}
		}
	}
	return jobs, encodeCursor(*after), nil
}

// labelled returns the first n entries of a label that follow after.
func (s *Store) labelled(ctx context.Context, label string, down bool, after *entry, n int) ([]entry, error) {
	args := []any{s.keys.labels, "[" + label + "\x00", "(" + label + "\x01", n}
	if down {
		args[1], args[2] = args[2], args[1]
		args = append(args, "REV")
	}
	if after != nil {
		args[1] = "(" + labelMember(label, after.id)
	}
	r, err := s.read(ctx, "range", args...)
	if err != nil {
		return nil, err
	}
	names, x := r.column(0), &index{key: s.keys.labels, label: label}
	entries := make([]entry, len(names))
	for i := range entries {
		entries[i].index = x
		copy(entries[i].id[:], names.text(i)[len(label)+1:])
	}
	return entries, nil
}

// fewLabelled returns all the entries of q's label that its other filters allow,
// in order of ID, if those filters leave only a few jobs.
func (s *Store) fewLabelled(ctx context.Context, q store.Query) (few []entry, ok bool, err error) {
	shelves, err := s.shelves(ctx, q)
	if err != nil {
		return nil, false, err
	}
	w := walkOf(q)
	candidates, err := s.first(ctx, s.indexesOf(shelves), w, nil, maxWork)
	if err != nil || len(candidates) == maxWork {
		return nil, false, err
	}
	x := &index{key: s.keys.labels, label: q.Label}
	members := make([]member, len(candidates))
	for i, c := range candidates {
		candidates[i] = entry{id: c.id, index: x}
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
	slices.SortFunc(few, w.compare)
	return slices.Compact(few), true, nil
}

func encodeCursor(e entry) string {
	return base64.RawURLEncoding.EncodeToString(append(appendTime(nil, e.score), e.id[:]...))
}

// decodeCursor returns nil for the first page.
func decodeCursor(cursor string) (*entry, error) {
	if cursor == "" {
		return nil, nil
	}
	b, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || len(b) != 8+len(store.ID{}) {
		return nil, errors.New("the cursor is not one that this store gave out")
	}
	return &entry{score: store.Time(binary.BigEndian.Uint64(b)), id: store.ID(b[8:])}, nil
}
