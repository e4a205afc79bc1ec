package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/store"
)

// Search selects jobs. The store does what it has an index for, and the rest is
// done here. Deleted jobs that are not yet erased never match.
type Search struct {
	Query
	Labels  []string // all of them
	ChildOf store.ID
	Text    string     // in lower case
	Group   string     // the ID of a FailureGroup
	AsOf    store.Time // see heldAsOf
	MaxScan int        // jobs to look at before giving a cursor back; 0 is any number
}

const (
	// scanPage is how many jobs are read at a time to be filtered here.
	scanPage = 250
	// maxPageBytes is the size at which a page ends early.
	maxPageBytes = 16 << 20
)

// Find returns up to s.Limit jobs, or fewer if they are large, and the cursor of the
// next ones if there may be any.
func (e *Engine) Find(ctx context.Context, s Search) (jobs []*Job, cursor string, err error) {
	cursor = s.Cursor
	tx := e.reading(ctx)
	var pager Pager
	for scanned, bytes := 0, 0; ; {
		room := s.Limit - len(jobs)
		n := min(room, page)
		if s.Text != "" || s.Group != "" {
			n = scanPage
		} else if scanned > 0 {
			n = max(n, scanPage)
		}
		var found []store.Job
		var next string
		n, err = pager.readUpTo(n, func(n, maxBytes int) (_ []store.Job, err error) {
			s.MaxBytes = maxBytes
			found, next, err = e.candidates(ctx, &s, cursor, n)
			return found, err
		})
		matches := s.filter(tx, found)
		// A page with too many matches is read again, up to the last that fits,
		// so that the cursor stands right after it.
		for s.MaxBytes = 0; err == nil && len(matches) > room; {
			n = 1 + slices.IndexFunc(found, func(j store.Job) bool { return j.ID == matches[room-1].ID })
			found, next, err = e.candidates(ctx, &s, cursor, n)
			matches = s.filter(tx, found)
		}
		if err := cmp.Or(err, tx.err); err != nil {
			return nil, "", err
		}
		for _, j := range matches {
			bytes += j.Size()
		}
		jobs, cursor, scanned = append(jobs, matches...), next, scanned+n
		if cursor == "" || len(jobs) == s.Limit || bytes >= maxPageBytes || s.MaxScan > 0 && scanned >= s.MaxScan {
			return jobs, cursor, nil
		}
	}
}

// GetAll returns those of some jobs that exist, by ID, however large they are. A void
// job is among them if it stands for another.
func (e *Engine) GetAll(ctx context.Context, ids []store.ID, withArgs bool) (map[store.ID]*Job, error) {
	var jobs []*Job
	for some := range slices.Chunk(slices.Compact(slices.SortedFunc(slices.Values(ids), compareIDs)), MaxParents) {
		found, err := e.Store.JobsByID(ctx, some, withArgs, 0)
		if err != nil {
			return nil, err
		}
		for _, stored := range found {
			if j := Load(stored); !j.Erasing && (!j.void || j.DuplicateOf != none) {
				jobs = append(jobs, j)
			}
		}
	}
	tx, byID := e.reading(ctx), make(map[store.ID]*Job, len(jobs))
	if withArgs {
		tx.addPublishedSecrets(jobs)
	}
	for _, j := range jobs {
		byID[j.ID] = j
	}
	return byID, tx.err
}

// candidates returns the next n jobs that may match.
func (e *Engine) candidates(ctx context.Context, s *Search, cursor string, n int) ([]store.Job, string, error) {
	q := s.Query
	q.WithArgs = q.WithArgs || s.Text != ""
	var some []store.ID
	switch {
	case len(s.IDs) > 0:
		some = slices.SortedFunc(slices.Values(s.IDs), compareIDs)
		from, _ := slices.BinarySearchFunc(some, cursor+"\x00", func(id store.ID, after string) int { return strings.Compare(hexID(id), after) })
		some = slices.Compact(some[from:])
		some = some[:min(n+1, len(some))]
	case s.ChildOf != none:
		tx := e.reading(ctx)
		for _, edge := range tx.scan(edgePrefix(s.ChildOf), edgePrefix(s.ChildOf)+cursor, n+1) {
			some = append(some, idAtEnd(edge.Key))
		}
		if tx.err != nil {
			return nil, "", tx.err
		}
	default:
		q.Cursor, q.Limit = cursor, n
		if len(s.Labels) > 0 {
			q.Label = s.Labels[0]
		}
		return q.read(ctx, e.Store)
	}
	cursor = ""
	if len(some) > n {
		some, cursor = some[:n], hexID(some[n-1])
	}
	if len(some) == 0 {
		return nil, "", nil
	}
	found, err := e.Store.JobsByID(ctx, some, q.WithArgs, q.MaxBytes)
	slices.SortFunc(found, func(a, b store.Job) int { return compareIDs(a.ID, b.ID) })
	return found, cursor, err
}

func compareIDs(a, b store.ID) int { return bytes.Compare(a[:], b[:]) }

func (s *Search) filter(tx *txn, found []store.Job) (matches []*Job) {
	j := new(Job)
	for _, stored := range found {
		j.Load(stored)
		if allows(s.States, stored.State) && s.matches(j) {
			matches, j = append(matches, j), new(Job)
		}
	}
	if s.WithArgs || s.Text != "" {
		tx.addPublishedSecrets(matches)
	}
	// Secrets are left out, or a search could guess them letter by letter.
	return slices.DeleteFunc(matches, func(j *Job) bool {
		return s.Text != "" && len(j.Secrets) > 0 && !s.isIn(j.ID, j.Error, payload.Mask(j.Args, j.Secrets))
	})
}

func allows[T comparable](set []T, v T) bool { return len(set) == 0 || slices.Contains(set, v) }

func (s *Search) matches(j *Job) bool {
	isChild := func(p Parent) bool { return p.ID == s.ChildOf && p.Declared() }
	return !j.Erasing && !j.void && allows(s.Queues, j.Queue) && allows(s.Kinds, j.Kind) &&
		j.Changed >= s.Since && (s.Until == 0 || j.Changed <= s.Until) && s.heldAsOf(j) &&
		!slices.ContainsFunc(s.Labels, func(label string) bool { return !slices.Contains(j.Labels, label) }) &&
		(s.ChildOf == none || slices.ContainsFunc(j.Parents, isChild)) &&
		(s.Group == "" || s.Group == groupID(groupOf(j.Kind, j.lastError()))) &&
		(s.Text == "" || s.isIn(j.ID, j.Error, j.Args))
}

func (s *Search) isIn(id store.ID, errorText string, args []byte) bool {
	return strings.Contains(strings.ToLower(errorText), s.Text) || payload.Contains(args, s.Text) || s.isCompactIn(args) || endsID(s.Text, id)
}

// isCompactIn finds a member as pages show it, with a space after its name.
func (s *Search) isCompactIn(args []byte) bool {
	return strings.Contains(s.Text, `": `) && payload.Contains(args, strings.ReplaceAll(s.Text, `": `, `":`))
}

// endsID reports whether text is an ID, or at least the eight last characters that lists show of it.
func endsID(text string, id store.ID) bool {
	return len(text) >= 8 && strings.HasSuffix(Show(id), text)
}

// Get returns one job, or the original if that is void.
func (e *Engine) Get(ctx context.Context, id store.ID, withArgs bool) (*Job, error) {
	found, err := e.GetAll(ctx, []store.ID{id}, withArgs)
	switch j := found[id]; {
	case err != nil:
		return nil, err
	case j == nil:
		return nil, NoJob(id)
	case j.void:
		return e.Get(ctx, j.DuplicateOf, withArgs)
	default:
		return j, nil
	}
}
