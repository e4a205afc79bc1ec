package web

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/notation"
)

// filter is the query string that selects jobs, on pages and in the API alike.
type filter struct {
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

func filterOf(q url.Values) filter {
	// A form sends its empty fields too, and a paste often brings a space along.
	all := func(name string) []string {
		return slices.DeleteFunc(slices.Clone(q[name]), func(v string) bool { return v == "" })
	}
	return filter{
		States: all("state"), Kinds: all("kind"), Queues: all("queue"), Text: strings.TrimSpace(q.Get("q")), Tag: q.Get("tag"),
		Schedule: q.Get("schedule"), Batch: q.Get("batch"), ChildOf: q.Get("child_of"), Group: q.Get("group"),
		Since: q.Get("since"), Until: q.Get("until"),
	}
}

// values is the inverse of filterOf.
func (f filter) values() url.Values {
	q := url.Values{
		"state": f.States, "kind": f.Kinds, "queue": f.Queues, "q": {f.Text}, "tag": {f.Tag}, "schedule": {f.Schedule},
		"batch": {f.Batch}, "child_of": {f.ChildOf}, "group": {f.Group}, "since": {f.Since}, "until": {f.Until},
	}
	maps.DeleteFunc(q, func(name string, _ []string) bool { return q.Get(name) == "" })
	return q
}

// countable reports whether the store's counts tell how many jobs match.
func (f filter) countable() bool {
	return f.Text+f.Tag+f.Schedule+f.Batch+f.ChildOf+f.Group+f.Since+f.Until == ""
}

func (f filter) empty() bool { return f.countable() && len(f.States)+len(f.Kinds)+len(f.Queues) == 0 }

// A search is a walk over the jobs that match a filter, which can be put down and taken up again.
type search struct {
	errand.Filter
	ended    bool
	again    bool      // a bulk action walks once more after this pass
	deadline time.Time // for all its walks; by default each has its own patience
	read     int       // about how many jobs this value has looked at
}

const (
	maxText   = 1000
	maxValues = 100
)

func (f filter) search(cursor string) (*search, error) {
	if f.Text != "" && strings.TrimSpace(f.Text) == "" {
		return nil, invalid("q holds only spaces")
	}
	f.Text = strings.TrimSpace(f.Text) // a paste often brings a space along
	if len(f.Text) > maxText {
		return nil, invalid(fmt.Sprintf("q has %d bytes; the limit is %d", len(f.Text), maxText))
	}
	if len(f.States)+len(f.Kinds)+len(f.Queues) > maxValues {
		return nil, invalid(fmt.Sprintf("the filter names over %d states, kinds and queues", maxValues))
	}
	s := &search{Filter: errand.Filter{Group: f.Group, Kinds: f.Kinds, Queues: f.Queues, Text: f.Text, Tag: f.Tag, Schedule: f.Schedule}}
	for _, text := range f.States {
		state, err := notation.State(text)
		if err != nil {
			return nil, badValue("state", text, err)
		}
		s.States = append(s.States, state)
	}
	past := func(text string) (time.Time, error) { return notation.Past(text, time.UTC) }
	err := cmp.Or(
		parseOptional(&s.Batch, "batch", f.Batch, notation.ID), parseOptional(&s.ChildOf, "child_of", f.ChildOf, notation.ID),
		parseOptional(&s.Since, "since", f.Since, past), parseOptional(&s.Until, "until", f.Until, past))
	if err != nil || cursor == "" {
		return s, err
	}
	return s, s.resume(cursor)
}

// cursor returns the search's place and its bounds in time. Its checksum
// tells a damaged cursor, which is the caller's mistake, from a store's failure.
func (s *search) cursor() string {
	if s.ended {
		return ""
	}
	data := binary.BigEndian.AppendUint64(nil, uint64(s.Until.UnixMicro()))
	data = binary.BigEndian.AppendUint64(data, uint64(s.AsOf.UnixMicro()))
	data, _ = binary.Append(data, binary.BigEndian, s.again) // a bool always fits
	data = append(data, s.Cursor...)
	return base64.RawURLEncoding.EncodeToString(binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

func (s *search) resume(cursor string) error {
	data, err := base64.RawURLEncoding.DecodeString(cursor)
	end := len(data) - crc32.Size
	if err != nil || end < 17 || binary.LittleEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return invalid("the cursor is not one that an earlier answer gave")
	}
	timeAt := func(i int) time.Time { return time.UnixMicro(int64(binary.BigEndian.Uint64(data[i:]))) }
	s.Until, s.AsOf, s.again, s.Cursor = timeAt(0), timeAt(8), data[16] != 0, string(data[17:end])
	return nil
}

const (
	// patience is how long a request goes on reading before it answers with what it has.
	patience = 30 * time.Millisecond
	stride   = 250 // jobs between looks at the clock
)

// walk visits up to limit more jobs, or fewer if that takes long.
func (s *search) walk(ctx context.Context, client *errand.Client, limit int, visit func(*errand.Job)) error {
	for deadline := cmp.Or(s.deadline, time.Now().Add(patience)); !s.ended && limit > 0; {
		s.Limit, s.MaxScan = min(limit, stride), stride
		page, err := client.Find(ctx, s.Filter)
		if err != nil {
			return err
		}
		s.read += stride
		for _, j := range page.Jobs {
			visit(j)
			limit--
		}
		s.Cursor, s.ended = page.Cursor, page.Cursor == ""
		if time.Now().After(deadline) {
			break
		}
	}
	return nil
}

func (s *search) next(ctx context.Context, client *errand.Client, limit int) (jobs []*errand.Job, err error) {
	err = s.walk(ctx, client, limit, func(j *errand.Job) { jobs = append(jobs, j) })
	return jobs, err
}

// total sums the counts that the search's states, kinds and queues select.
func (s *search) total(counts errand.Counts) (n int) {
	for _, c := range counts {
		if allows(s.States, c.State) && allows(s.Kinds, c.Kind) && allows(s.Queues, c.Queue) {
			n += c.N
		}
	}
	return n
}

func allows[T comparable](set []T, v T) bool { return len(set) == 0 || slices.Contains(set, v) }
