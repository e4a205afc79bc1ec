package errand

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/joblog"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/search"
	"github.com/errand/errand/store"
)

// Filter selects jobs. A job must match every field that is set.
type Filter struct {
	IDs           []ID
	States        []State
	Kinds, Queues []string
	Tag           string    // exactly
	Schedule      string    // the runs of this schedule
	Batch         ID        // the direct members of this batch
	ChildOf       ID        // the jobs that have this one as a parent
	Since, Until  time.Time // on the job's last change, inclusive
	// Text must be in the arguments or the error, in any case, or be the last 8 or
	// more characters of the ID. It has no index, so the search reads every job that
	// the other fields select.
	Text string
	// Group is the ID of a [FailureGroup]. Like Text, it has no index.
	Group string
	// AsOf is when a person was shown the jobs, or their number. It leaves out those
	// made since, and those that were in none of the States then and have since ended,
	// begun to run or passed a limit.
	// CancelWhere and its like also leave out those that have had the same action since.
	AsOf time.Time

	// Limit is the most jobs to return, 50 by default and 10,000 at most. For
	// CancelWhere and its like it is the most to act on, and by default all. A page
	// also ends once its arguments and results reach 16 MiB.
	Limit int
	// Cursor goes on from an earlier Page with the same filter.
	Cursor string
	// MaxScan makes Find return after looking at about this many jobs, with a
	// page that may be short or empty and a Cursor. By default it fills the page.
	MaxScan int
}

// Page is a part of the jobs that match a filter.
type Page struct {
	Jobs   []*Job
	Cursor string // for the next page; empty if there is none
}

const (
	defaultPage = 50
	maxPage     = 10_000
)

func (f *Filter) search() (s search.Query, err error) {
	s = search.Query{
		IDs: storeIDs(f.IDs), Filter: store.Filter{Kinds: f.Kinds, Queues: f.Queues}, Page: store.Page{Limit: f.Limit},
		ChildOf: store.ID(f.ChildOf), Text: strings.ToLower(f.Text), Group: f.Group, MaxScan: f.MaxScan,
	}
	bound := func(t time.Time) store.Time {
		if t.IsZero() {
			return 0
		}
		return min(max(store.TimeOf(t), 1), store.EndOfTime)
	}
	s.Since, s.Until, s.AsOf = bound(f.Since), bound(f.Until), bound(f.AsOf)
	for _, state := range f.States {
		stored := job.StoredStates(string(state))
		if stored == nil {
			return s, refusal.Invalid("%.60q is not a state; the states are %v", state, States())
		}
		s.States = append(s.States, stored...)
	}
	names := slices.Concat(f.Kinds, f.Queues)
	if !f.Batch.IsZero() {
		s.Labels = append(s.Labels, job.BatchLabel(store.ID(f.Batch)))
	}
	if f.Schedule != "" {
		s.Labels, names = append(s.Labels, job.ScheduleLabel+f.Schedule), append(names, f.Schedule)
	}
	if f.Tag != "" {
		s.Labels, names = append(s.Labels, job.TagLabel+f.Tag), append(names, f.Tag)
	}
	for _, name := range names {
		err = cmp.Or(err, refusal.CheckName("a name in the filter", name))
	}
	if f.Limit < 0 {
		return s, refusal.Invalid("the filter's Limit is %d", f.Limit)
	}
	s.Cursor = f.Cursor[min(len(f.Cursor), sealSize):]
	if f.seal(s.Cursor) != f.Cursor {
		return s, refusal.Invalid("the Cursor %.60q is not from a page with this filter", f.Cursor)
	}
	return s, err
}

const sealSize = 8

// seal puts a checksum before a cursor, so that one that was mangled, or belongs
// to another order, is refused as bad input.
func (f *Filter) seal(cursor string) string {
	if cursor == "" {
		return ""
	}
	order := fmt.Sprint(len(f.IDs) > 0, f.ChildOf.IsZero(), f.Tag == "" && f.Schedule == "" && f.Batch.IsZero())
	return fmt.Sprintf("%0*x%s", sealSize, crc32.ChecksumIEEE([]byte(order+cursor)), cursor)
}

// Find returns the jobs that match a filter, latest change first. With a Tag, a
// Schedule or a Batch the order is newest job first, and with IDs or ChildOf
// oldest job first. A listing is no snapshot: a job that changes state during it
// may be missed, or be on two pages.
func (c *Client) Find(ctx context.Context, f Filter) (Page, error) {
	s, err := f.search()
	if err != nil {
		return Page{}, err
	}
	s.Limit, s.WithArgs = cmp.Or(s.Limit, defaultPage), true
	if s.Limit > maxPage {
		return Page{}, refusal.Invalid("the filter's Limit is %d; the limit is 10,000, so go on with the page's Cursor", s.Limit)
	}
	if err := search.FollowDuplicates(ctx, c.engine.DB, &s); err != nil {
		return Page{}, err
	}
	found, cursor, err := search.Find(ctx, c.engine.DB, s)
	page := Page{Jobs: make([]*Job, len(found)), Cursor: f.seal(cursor)}
	for i, j := range found {
		page.Jobs[i] = newJob(j)
	}
	c.explainWaits(ctx, page.Jobs...)
	c.explainStranded(ctx, found, page.Jobs)
	return page, err
}

// Job returns a job as it is now.
func (c *Client) Job(ctx context.Context, id ID) (*Job, error) {
	j, err := search.Get(ctx, c.engine.DB, store.ID(id), true)
	if err != nil {
		return nil, err
	}
	shown := newJob(j)
	c.explainWaits(ctx, shown)
	c.explainStranded(ctx, []*job.Job{j}, []*Job{shown})
	return shown, nil
}

// explainWaits says so where an Enqueued job needs more than a free worker. If
// the store cannot tell, the jobs are still worth returning.
func (c *Client) explainWaits(ctx context.Context, jobs ...*Job) {
	if c.engine.InTx() || !slices.ContainsFunc(jobs, func(j *Job) bool { return j.State == Enqueued }) {
		return
	}
	paused, _ := cluster.PausedQueues(ctx, c.engine.DB)
	servers, err := c.Servers(ctx)
	for _, shown := range jobs {
		if shown.State != Enqueued {
			continue
		}
		if _, ok := paused[shown.Queue]; ok {
			shown.WaitingFor = fmt.Sprintf("the queue %q to be resumed", shown.Queue)
		} else if err == nil && !slices.ContainsFunc(servers, func(s ServerInfo) bool { return s.Handles(shown.Queue, shown.Kind) }) {
			shown.WaitingFor = fmt.Sprintf("a server that handles %s on the queue %q", shown.Kind, shown.Queue)
		}
	}
}

// explainStranded does the same for Running jobs whose server is gone. jobs are in step with stored.
func (c *Client) explainStranded(ctx context.Context, stored []*job.Job, jobs []*Job) {
	running := slices.DeleteFunc(slices.Clone(stored), func(j *job.Job) bool { return j.State != job.Running })
	if c.engine.InTx() || len(running) == 0 {
		return
	}
	stranded, err := cluster.Stranded(ctx, c.engine.DB, running)
	if err != nil {
		return
	}
	for _, shown := range jobs {
		switch keptUntil, isStranded := stranded[store.ID(shown.ID)]; {
		case keptUntil != 0:
			shown.WaitingFor = fmt.Sprintf("its lost server to come back, until about %s; it runs at most once, and may still be running there", keptUntil.Std().Format(time.RFC3339))
		case isStranded:
			shown.WaitingFor = "a live server to rescue it, since its own has stopped answering"
		}
	}
}

// LogLine is an entry of a job's log.
type LogLine struct {
	Time  time.Time
	Level slog.Level
	Text  string
}

// LogPage is a part of a job's log.
type LogPage struct {
	Lines []LogLine
	// Next is where to go on from, also once the job has logged more.
	Next int64
	// Size is where the log ends for now. Next is less while there is more to read.
	Size int64
	// Done says that the job has ended and nothing is left to read.
	Done bool
}

// Log reads a job's log, of all its attempts, from 0 or from an earlier page's
// Next. Any other position, such as Size less some bytes, reads from the next
// line on. A running job's lines arrive within about a third of a second.
func (c *Client) Log(ctx context.Context, id ID, from int64) (LogPage, error) {
	j, err := search.Get(ctx, c.engine.DB, store.ID(id), false)
	if err != nil {
		return LogPage{}, err
	}
	lines, next, err := joblog.Read(ctx, c.engine.DB, j, max(from, 0))
	page := LogPage{Lines: make([]LogLine, len(lines)), Next: next, Size: j.Log.End, Done: j.State.Ended() && next >= j.Log.End}
	for i, l := range lines {
		page.Lines[i] = LogLine{l.Time.Std(), l.Level, l.Text}
	}
	return page, err
}
