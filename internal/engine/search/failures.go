package search

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Failures are grouped by whoever asks, so that no outcome has to write a count.

const (
	// maxGroups bounds memory where errors have nothing in common.
	maxGroups = 10_000
	// groupsOfAnyKind is how many a kind may have even then, so that a noisy one hides no other.
	groupsOfAnyKind = 100
	maxVariants     = 10
	maxVariantText  = 500
	// failuresSettle is the age after which a failure is taken to be committed.
	failuresSettle = 5 * time.Second
)

// Group is the jobs of one kind and state whose errors have one cause.
type Group struct {
	ID       string // empty for the jobs beyond maxGroups
	Kind     string
	State    store.State
	Count    int
	Latest   store.Time
	Example  store.ID
	Error    string
	Variants []Variant // the first that were met
}

// Variant is one wording of a group's error.
type Variant struct {
	Error   string
	Count   int
	Example store.ID
}

type groupKey struct {
	kind  string
	state store.State
	cause uint64
}

// A grouping counts jobs into groups.
type grouping struct {
	groups map[groupKey]Group
	ofKind map[string]int // how many groups
	jobs   int
}

func (g grouping) clone() grouping {
	groups := make(map[groupKey]Group, len(g.groups))
	for key, group := range g.groups {
		group.Variants = slices.Clone(group.Variants)
		groups[key] = group
	}
	ofKind := map[string]int{}
	maps.Copy(ofKind, g.ofKind)
	return grouping{groups, ofKind, g.jobs}
}

func (g *grouping) add(j *job.Job) {
	text := j.LastError()
	key := groupKey{j.Kind, j.State, groupOf(j.Kind, text)}
	group, known := g.groups[key]
	switch {
	case known:
	case len(g.groups) < maxGroups || g.ofKind[j.Kind] < groupsOfAnyKind:
		g.ofKind[j.Kind]++
		group.ID = groupID(key.cause)
	default:
		key.cause = 0
		group = g.groups[key]
	}
	text = job.Clip(headline(text), maxVariantText)
	if group.Count == 0 || j.Changed > group.Latest {
		group.Kind, group.State, group.Latest, group.Example, group.Error = j.Kind, j.State, j.Changed, j.ID, strings.Clone(text)
	}
	switch i := slices.IndexFunc(group.Variants, func(v Variant) bool { return v.Error == text }); {
	case i >= 0:
		group.Variants[i].Count++
	case len(group.Variants) < maxVariants:
		group.Variants = append(group.Variants, Variant{strings.Clone(text), 1, j.ID})
	}
	group.Count++
	g.groups[key] = group
	g.jobs++
}

// grouped returns a copy of g with the jobs that match s added.
func grouped(ctx context.Context, db *txn.DB, g grouping, s Query) (grouping, error) {
	g = g.clone()
	s.Limit, s.MaxScan = txn.Page, 0
	for more := true; more; more = s.Cursor != "" {
		jobs, cursor, err := Find(ctx, db, s)
		if err != nil {
			return g, err
		}
		for _, j := range jobs {
			g.add(j)
		}
		s.Cursor = cursor
	}
	return g, nil
}

// Failures groups failed jobs, and remembers those that lie still. The zero value is ready.
type Failures struct {
	settled atomic.Pointer[settledFailures]
}

// Groups groups all the jobs that match s, largest group first.
func (f *Failures) Groups(ctx context.Context, db *txn.DB, s Query) (groups []Group, err error) {
	var g grouping
	narrowed := len(s.IDs)+len(s.Queues)+len(s.Labels)+len(s.Text)+len(s.Group) > 0 || s.Since+s.Until+s.AsOf != 0 || s.ChildOf != job.None
	if slices.Contains(s.States, job.Failed) && !narrowed && !db.InTx() {
		if g, err = f.allFailed(ctx, db); err != nil {
			return nil, err
		}
		s.States = slices.DeleteFunc(slices.Clone(s.States), store.State.Ended)
	}
	if len(s.States) > 0 {
		if g, err = grouped(ctx, db, g, s); err != nil {
			return nil, err
		}
	}
	groups = slices.DeleteFunc(slices.Collect(maps.Values(g.groups)), func(g Group) bool { return !allows(s.Kinds, g.Kind) })
	for _, group := range groups {
		slices.SortStableFunc(group.Variants, func(a, b Variant) int { return cmp.Compare(b.Count, a.Count) })
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID), cmp.Compare(a.State, b.State))
	})
	return groups, nil
}

// settledFailures is the grouping of the jobs that had failed by a time. It is not changed once made.
type settledFailures struct {
	grouping
	until store.Time
}

// allFailed groups every Failed job. Those lie still, so it reads only the ones that are new
// since the last call. If the sum then differs from the store's count, some were requeued,
// deleted or committed late, and it reads them all again.
func (f *Failures) allFailed(ctx context.Context, db *txn.DB) (grouping, error) {
	if settled := f.settled.Load(); settled != nil {
		before, badBefore := countFailed(ctx, db)
		all, badAll := f.failedAfter(ctx, db, *settled)
		after, badAfter := countFailed(ctx, db)
		if err := cmp.Or(badBefore, badAll, badAfter); err != nil || before <= all.jobs && all.jobs <= after {
			return all, err
		}
	}
	return f.failedAfter(ctx, db, settledFailures{})
}

// failedAfter returns settled with all later failures, and remembers the part that has settled by now.
func (f *Failures) failedAfter(ctx context.Context, db *txn.DB, settled settledFailures) (grouping, error) {
	now, err := db.Now(ctx)
	if err != nil {
		return grouping{}, err
	}
	failed := func(after, until store.Time) Query {
		return Query{Filter: store.Filter{States: job.StoredStates(job.StateName(job.Failed)), Since: after + 1, Until: until}}
	}
	if until := now.Add(-failuresSettle); until > settled.until {
		if settled.grouping, err = grouped(ctx, db, settled.grouping, failed(settled.until, until)); err != nil {
			return grouping{}, err
		}
		settled.until = until
		f.settled.Store(&settled)
	}
	return grouped(ctx, db, settled.grouping, failed(settled.until, 0))
}

func countFailed(ctx context.Context, db *txn.DB) (n int, err error) {
	counts, err := db.Store.Counts(ctx)
	for _, c := range counts {
		if c.State&^job.KeptBit == job.Failed {
			n += c.N
		}
	}
	return n, err
}
