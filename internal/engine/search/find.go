package search

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Query selects jobs. The store does what it has an index for, and the rest is
// done here. Deleted jobs that are not yet erased never match.
type Query struct {
	store.Filter
	store.Page
	IDs     []store.ID
	Labels  []string // all of them
	ChildOf store.ID
	Text    string     // in lower case
	Group   string     // the ID of a Group
	AsOf    store.Time // see heldAsOf
	MaxScan int        // It is how many jobs to look at before a cursor is returned; 0 is any number.
}

const (
	// scanPage is how many jobs are read at a time to be filtered here.
	scanPage = 250
	// maxPageBytes is the size at which a page ends early.
	maxPageBytes = 16 << 20
)

// Find returns up to s.Limit jobs, or fewer if they are large, and the cursor of the
// next ones if there may be any.
func Find(ctx context.Context, db *txn.DB, s Query) (jobs []*job.Job, cursor string, err error) {
	cursor = s.Cursor
	tx := db.Read(ctx)
	var pager txn.Pager
	for scanned, bytes := 0, 0; ; {
		room := s.Limit - len(jobs)
		n := min(room, txn.Page)
		if s.Text != "" || s.Group != "" {
			n = scanPage
		} else if scanned > 0 {
			n = max(n, scanPage)
		}
		var found []store.Job
		var next string
		n, err = pager.ReadUpTo(n, func(n, maxBytes int) (_ []store.Job, err error) {
			s.MaxBytes = maxBytes
			found, next, err = candidates(ctx, db, &s, cursor, n)
			return found, err
		})
		matches := s.filter(tx, found)
		// A page with too many matches is read again, up to the last that fits,
		// so that the cursor stands right after it.
		for s.MaxBytes = 0; err == nil && len(matches) > room; {
			n = 1 + slices.IndexFunc(found, func(j store.Job) bool { return j.ID == matches[room-1].ID })
			found, next, err = candidates(ctx, db, &s, cursor, n)
			matches = s.filter(tx, found)
		}
		if err := cmp.Or(err, tx.Err); err != nil {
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

// candidates returns the next n jobs that may match.
func candidates(ctx context.Context, db *txn.DB, s *Query, cursor string, n int) ([]store.Job, string, error) {
	q := s.Page
	q.WithArgs = q.WithArgs || s.Text != ""
	var some []store.ID
	switch {
	case len(s.IDs) > 0:
		some = slices.SortedFunc(slices.Values(s.IDs), compareIDs)
		from, _ := slices.BinarySearchFunc(some, cursor+"\x00", func(id store.ID, after string) int { return strings.Compare(keyspace.Hex(id), after) })
		some = slices.Compact(some[from:])
		some = some[:min(n+1, len(some))]
	case s.ChildOf != job.None:
		tx := db.Read(ctx)
		edges := keyspace.OfJob(s.ChildOf, keyspace.Edge)
		some = keyspace.IDsAtEnd(tx.Scan(edges, edges+cursor, n+1))
		if tx.Err != nil {
			return nil, "", tx.Err
		}
	default:
		q.Cursor, q.Limit = cursor, n
		return txn.Matching(cmp.Or(s.Labels...), s.Filter)(ctx, db.Store, q)
	}
	cursor = ""
	if len(some) > n {
		some, cursor = some[:n], keyspace.Hex(some[n-1])
	}
	if len(some) == 0 {
		return nil, "", nil
	}
	found, err := db.Store.JobsByID(ctx, some, q.WithArgs, q.MaxBytes)
	slices.SortFunc(found, func(a, b store.Job) int { return compareIDs(a.ID, b.ID) })
	return found, cursor, err
}

func compareIDs(a, b store.ID) int { return bytes.Compare(a[:], b[:]) }

func (s *Query) filter(tx *txn.Tx, found []store.Job) (matches []*job.Job) {
	j := new(job.Job)
	for _, stored := range found {
		j.Load(stored)
		if allows(s.States, stored.State) && s.matches(j) {
			matches, j = append(matches, j), new(job.Job)
		}
	}
	if s.WithArgs || s.Text != "" {
		cluster.ReadKinds(tx).AddSecrets(matches)
	}
	// Secrets are left out, or a search could guess them letter by letter.
	return slices.DeleteFunc(matches, func(j *job.Job) bool {
		return s.Text != "" && len(j.Secrets) > 0 && !s.isIn(j.ID, j.Error, payload.Mask(j.Args, j.Secrets))
	})
}

func allows[T comparable](set []T, v T) bool { return len(set) == 0 || slices.Contains(set, v) }

func (s *Query) matches(j *job.Job) bool {
	isChild := func(p job.Parent) bool { return p.ID == s.ChildOf && p.Declared() }
	return !j.Erasing && !j.Void && allows(s.Queues, j.Queue) && allows(s.Kinds, j.Kind) &&
		j.Changed >= s.Since && (s.Until == 0 || j.Changed <= s.Until) && s.heldAsOf(j) &&
		!slices.ContainsFunc(s.Labels, func(label string) bool { return !slices.Contains(j.Labels, label) }) &&
		(s.ChildOf == job.None || slices.ContainsFunc(j.Parents, isChild)) &&
		(s.Group == "" || s.Group == groupID(groupOf(j.Kind, j.LastError()))) &&
		(s.Text == "" || s.isIn(j.ID, j.Error, j.Args))
}

func (s *Query) isIn(id store.ID, errorText string, args []byte) bool {
	return strings.Contains(strings.ToLower(errorText), s.Text) || payload.Contains(args, s.Text) || s.isCompactIn(args) || endsID(s.Text, id)
}

// isCompactIn finds a member as pages show it, with a space after its name.
func (s *Query) isCompactIn(args []byte) bool {
	return strings.Contains(s.Text, `": `) && payload.Contains(args, strings.ReplaceAll(s.Text, `": `, `":`))
}

// endsID reports whether text is an ID, or at least the eight last characters that lists show of it.
func endsID(text string, id store.ID) bool {
	return len(text) >= 8 && strings.HasSuffix(job.Show(id), text)
}
