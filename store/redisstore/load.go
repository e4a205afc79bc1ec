package redisstore

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// load returns the jobs of entries, in step with them. One that is absent has
// Version 0. One that is damaged is first replaced by a stand-in.
func (s *Store) load(ctx context.Context, entries []entry, p store.Page) ([]store.Job, error) {
	jobs, suspects, err := s.decode(ctx, entries, p)
	if err != nil {
		return nil, err
	}
	damaged, err := s.withoutDeleted(ctx, suspects)
	if err != nil || len(damaged) == 0 {
		return jobs, err
	}
	shelves, err := s.shelves(ctx, &query.Query{})
	if err != nil {
		return nil, err
	}
	for _, d := range damaged {
		if err := s.mend(ctx, d, shelves); err != nil {
			return nil, err
		}
		mended, _, err := s.decode(ctx, []entry{d.entry}, p)
		if err != nil {
			return nil, err
		}
		jobs[d.at] = mended[0]
	}
	return jobs, nil
}

// suspect is a job that could not be decoded, or was missing though indexed.
type suspect struct {
	entry
	at      int // This is its index among the entries.
	found   bool
	encoded string
}

func (s *Store) decode(ctx context.Context, entries []entry, p store.Page) (jobs []store.Job, suspects []suspect, err error) {
	name := "jobs"
	if p.WithArgs {
		name = "jobs with args"
	}
	jobs = make([]store.Job, len(entries))
	for at, bytes := 0, 0; at < len(entries); {
		ids := make([]any, min(chunk, len(entries)-at))
		for i := range ids {
			ids[i] = entries[at+i].ID[:]
		}
		r, err := s.read(ctx, name, ids...)
		if err != nil {
			return nil, nil, err
		}
		encoded, args := r.column(0), r.column(1)
		if p.WithArgs {
			encoded = encoded[:len(args)]
		}
		for i := range encoded {
			e, job := entries[at], &jobs[at]
			job.ID = e.ID
			switch {
			case !decodeJob(job, encoded.text(i)):
				*job = store.Job{}
				if encoded.has(i) || e.index != nil {
					suspects = append(suspects, suspect{e, at, encoded.has(i), encoded.text(i)})
				}
			case p.WithArgs:
				// Without arguments it cannot run. Once it has ended, its Meta says why.
				job.Args = args.bytes(i)
				if job.Args == nil && !job.State.Ended() {
					job.Meta = nil
				}
			}
			at, bytes = at+1, bytes+job.Size()
		}
		if query.TooLarge(bytes, p.MaxBytes) {
			return nil, nil, store.ErrTooLarge
		}
	}
	return jobs, suspects, nil
}

// withoutDeleted drops the jobs that were deleted after their index was read.
func (s *Store) withoutDeleted(ctx context.Context, suspects []suspect) ([]suspect, error) {
	var damaged, missing []suspect
	var members []member
	for _, x := range suspects {
		if x.found {
			damaged = append(damaged, x)
		} else {
			missing, members = append(missing, x), append(members, x.member())
		}
	}
	scores, err := s.scores(ctx, members)
	for i := range scores {
		if scores.has(i) {
			damaged = append(damaged, missing[i])
		}
	}
	return damaged, err
}

// mend replaces a damaged job with what the indexes know of it, and no Meta. If
// it is on no shelf there is no such job, and its entry is dropped.
func (s *Store) mend(ctx context.Context, d suspect, shelves []shelf) error {
	id := string(d.ID[:])
	members := make([]member, len(shelves))
	for i, sh := range shelves {
		members[i] = member{s.keys.shelf(sh), id}
	}
	scores, err := s.scores(ctx, members)
	if err != nil {
		return err
	}

	var where member
	var encoded []byte
	if on := slices.IndexFunc(scores, func(score any) bool { return score != nil }); on >= 0 {
		job, err := s.standIn(ctx, d.ID, shelves[on], store.Time(scores.number(on)))
		if err != nil {
			return err
		}
		version := 1<<40 + rand.Int64N(1<<40) // The job has never had such a version.
		where, encoded = members[on], appendJob(nil, &job, version, shelves[on].code)
	} else if d.index != nil {
		where = d.member()
	} else {
		return nil
	}
	_, err = s.write(ctx, mendScript, append(s.newCall(6), id, d.encoded, where.key, where.name, encoded))
	return err
}

func (s *Store) standIn(ctx context.Context, id store.ID, on shelf, changed store.Time) (store.Job, error) {
	scores, err := s.scores(ctx, []member{
		{s.keys.due, string(id[:])},
		{s.keys.rank(on.lane), string(rankMember(changed, id))},
	})
	if err != nil {
		return store.Job{}, err
	}
	job := store.Job{
		ID: id, Lane: on.lane, State: on.code.state(), Owner: on.owner, Changed: changed,
		Due: store.Time(scores.number(0)), Priority: int32(-scores.number(1)),
	}
	if job.State == store.Running {
		job.Claims = 1
	}
	job.Labels, err = s.labelsOf(ctx, id)
	return job, err
}

// labelsOf searches the whole index of labels, a chunk at a time.
func (s *Store) labelsOf(ctx context.Context, id store.ID) (labels []string, err error) {
	suffix, pattern := labelMember("", id), []byte{'*'}
	for _, b := range []byte(suffix) {
		pattern = append(pattern, '\\', b)
	}
	found := s.client.ZScan(ctx, s.keys.labels, 0, string(pattern), chunk).Iterator()
	for member := range found.Vals(ctx) {
		// Scores come too, and a member may come twice.
		if label, ok := strings.CutSuffix(member, suffix); ok && !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	if err := found.Err(); err != nil {
		return nil, s.explain(err)
	}
	return labels, nil
}
