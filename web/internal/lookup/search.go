package lookup

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/web/internal/problem"
)

// Filter is the query string that selects jobs, on pages and in the API alike.
type Filter struct {
	States   []string `query:"state,explode" doc:"A state. Repeat it for several."`
	Kinds    []string `query:"kind,explode" doc:"A kind. Repeat it for several."`
	Queues   []string `query:"queue,explode" doc:"A queue. Repeat it for several."`
	Text     string   `query:"q" doc:"Text in the arguments or the error, in any case, or the last 8 or more characters of the ID. Secrets never match."`
	Tag      string   `query:"tag" doc:"A tag."`
	Schedule string   `query:"schedule" doc:"The runs of this schedule."`
	Batch    string   `query:"batch" doc:"The direct members of this batch."`
	ChildOf  string   `query:"child_of" doc:"The jobs that have this one as a parent."`
	Group    string   `query:"group" doc:"The ID of a group of failures."`
	Since    string   `query:"since" doc:"Changed at or after this RFC 3339 time, or within this duration, such as 15m or 7d."`
	Until    string   `query:"until" doc:"Changed at or before this time, or at least this long ago."`
}

// FilterOf reads the filter of a page.
func FilterOf(q url.Values) Filter {
	// A form sends its empty fields too, and a paste often brings a space along.
	all := func(name string) []string {
		return slices.DeleteFunc(slices.Clone(q[name]), func(v string) bool { return v == "" })
	}
	return Filter{
		States: all("state"), Kinds: all("kind"), Queues: all("queue"), Text: strings.TrimSpace(q.Get("q")), Tag: q.Get("tag"),
		Schedule: q.Get("schedule"), Batch: q.Get("batch"), ChildOf: q.Get("child_of"), Group: q.Get("group"),
		Since: q.Get("since"), Until: q.Get("until"),
	}
}

// Values is the inverse of [FilterOf].
func (f Filter) Values() url.Values {
	q := url.Values{
		"state": f.States, "kind": f.Kinds, "queue": f.Queues, "q": {f.Text}, "tag": {f.Tag}, "schedule": {f.Schedule},
		"batch": {f.Batch}, "child_of": {f.ChildOf}, "group": {f.Group}, "since": {f.Since}, "until": {f.Until},
	}
	maps.DeleteFunc(q, func(name string, _ []string) bool { return q.Get(name) == "" })
	return q
}

// Countable reports whether the store's counts tell how many jobs match.
func (f Filter) Countable() bool {
	return f.Text+f.Tag+f.Schedule+f.Batch+f.ChildOf+f.Group+f.Since+f.Until == ""
}

// Empty reports whether the filter selects every job.
func (f Filter) Empty() bool { return f.Countable() && len(f.States)+len(f.Kinds)+len(f.Queues) == 0 }

// A Search is a walk over the jobs that match a filter, which a later request can resume.
type Search struct {
	errand.Filter
	Ended    bool
	Again    bool      // A bulk action makes another pass after this one.
	Deadline time.Time // It bounds all walks together. If it is zero, each walk has a ReadBudget.
	Read     int       // It counts roughly the jobs that have been looked at.
}

const (
	maxText   = 1000
	maxValues = 100
)

// Search checks the filter and returns a search, which goes on from the cursor if there is one.
func (f Filter) Search(cursor string) (*Search, error) {
	if f.Text != "" && strings.TrimSpace(f.Text) == "" {
		return nil, problem.Invalid("q holds only spaces")
	}
	f.Text = strings.TrimSpace(f.Text) // A paste often brings a space along.
	if len(f.Text) > maxText {
		return nil, problem.Invalid(fmt.Sprintf("q has %d bytes; the limit is %d", len(f.Text), maxText))
	}
	if len(f.States)+len(f.Kinds)+len(f.Queues) > maxValues {
		return nil, problem.Invalid(fmt.Sprintf("the filter names over %d states, kinds and queues", maxValues))
	}
	s := &Search{Filter: errand.Filter{Group: f.Group, Kinds: f.Kinds, Queues: f.Queues, Text: f.Text, Tag: f.Tag, Schedule: f.Schedule}}
	for _, text := range f.States {
		state, err := notation.State(text)
		if err != nil {
			return nil, problem.BadValue("state", text, err)
		}
		s.States = append(s.States, state)
	}
	past := func(text string) (time.Time, error) { return notation.Past(text, time.UTC) }
	err := cmp.Or(
		problem.Parse(&s.Batch, "batch", f.Batch, notation.ID), problem.Parse(&s.ChildOf, "child_of", f.ChildOf, notation.ID),
		problem.Parse(&s.Since, "since", f.Since, past), problem.Parse(&s.Until, "until", f.Until, past))
	if err != nil || cursor == "" {
		return s, err
	}
	return s, s.resume(cursor)
}

// NextCursor returns the search's position and its bounds in time. Its checksum
// tells a damaged cursor, which is the caller's mistake, from a store's failure.
func (s *Search) NextCursor() string {
	if s.Ended {
		return ""
	}
	data := binary.BigEndian.AppendUint64(nil, uint64(s.Until.UnixMicro()))
	data = binary.BigEndian.AppendUint64(data, uint64(s.AsOf.UnixMicro()))
	data, _ = binary.Append(data, binary.BigEndian, s.Again) // A bool always encodes.
	data = append(data, s.Cursor...)
	return base64.RawURLEncoding.EncodeToString(binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

func (s *Search) resume(cursor string) error {
	data, err := base64.RawURLEncoding.DecodeString(cursor)
	end := len(data) - crc32.Size
	if err != nil || end < 17 || binary.LittleEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return problem.Invalid("the cursor is not one that an earlier answer gave")
	}
	timeAt := func(i int) time.Time { return time.UnixMicro(int64(binary.BigEndian.Uint64(data[i:]))) }
	s.Until, s.AsOf, s.Again, s.Cursor = timeAt(0), timeAt(8), data[16] != 0, string(data[17:end])
	return nil
}

const (
	// ReadTimeout is how long a read may take before the store counts as down.
	ReadTimeout = 10 * time.Second
	// ReadBudget is how long a request goes on reading before it answers with what it has.
	ReadBudget = 30 * time.Millisecond
	// Stride is how many jobs a search reads between looks at the clock.
	Stride = 250
)

// Walk visits up to limit more jobs, or fewer if that takes long.
func (s *Search) Walk(ctx context.Context, client *errand.Client, limit int, visit func(*errand.Job)) error {
	for deadline := cmp.Or(s.Deadline, time.Now().Add(ReadBudget)); !s.Ended && limit > 0; {
		s.Limit, s.MaxScan = min(limit, Stride), Stride
		page, err := client.Find(ctx, s.Filter)
		if err != nil {
			return err
		}
		s.Read += Stride
		for _, j := range page.Jobs {
			visit(j)
			limit--
		}
		s.Cursor, s.Ended = page.Cursor, page.Cursor == ""
		if time.Now().After(deadline) {
			break
		}
	}
	return nil
}

// Next returns the jobs that [Search.Walk] would visit.
func (s *Search) Next(ctx context.Context, client *errand.Client, limit int) (jobs []*errand.Job, err error) {
	err = s.Walk(ctx, client, limit, func(j *errand.Job) { jobs = append(jobs, j) })
	return jobs, err
}

// Total sums the counts that the search's states, kinds and queues select.
func (s *Search) Total(counts errand.Counts) (n int) {
	for _, c := range counts {
		if Allows(s.States, c.State) && Allows(s.Kinds, c.Kind) && Allows(s.Queues, c.Queue) {
			n += c.N
		}
	}
	return n
}

// Allows reports whether a filter's set has v, or is empty and so takes any.
func Allows[T comparable](set []T, v T) bool { return len(set) == 0 || slices.Contains(set, v) }

// Job reads the job whose ID a request has as text.
func Job(ctx context.Context, client *errand.Client, text string) (*errand.Job, error) {
	id, err := notation.ID(text)
	if err != nil {
		return nil, err
	}
	return client.Job(ctx, id)
}

// Schedules returns up to f.Limit schedules, or fewer if that takes long. With no limit it returns all.
func Schedules(ctx context.Context, client *errand.Client, f errand.ScheduleFilter) (found errand.SchedulePage, err error) {
	const atOnce = 1000
	wanted, deadline := f.Limit, time.Now().Add(ReadBudget)
	if wanted == 0 {
		wanted, deadline = math.MaxInt, deadline.Add(ReadTimeout)
	}
	for more := true; more; more = f.Cursor != "" && len(found.Schedules) < wanted && time.Now().Before(deadline) {
		f.Limit, f.MaxScan = min(wanted-len(found.Schedules), atOnce), atOnce
		page, err := client.FindSchedules(ctx, f)
		if err != nil {
			return found, err
		}
		found.Schedules, found.Cursor, f.Cursor = append(found.Schedules, page.Schedules...), page.Cursor, page.Cursor
	}
	return found, nil
}
