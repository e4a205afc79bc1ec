package web

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/web/internal/lookup"
	"github.com/errand/errand/web/internal/words"
)

type overviewPage struct {
	Concerns         []lookup.Concern
	MoreConcerns     int
	Errors           map[string]map[string]string // It has the commonest error by state and kind.
	States           []errand.State
	Servers          int
	Running, Workers int
}

func (h *Handler) overviewPage(r *http.Request, _ *frame) (p overviewPage, err error) {
	const maxConcerns = 8
	s, err := h.cache.Status(r.Context())
	if err != nil {
		return p, err
	}
	p = overviewPage{Concerns: s.Concerns(), Errors: map[string]map[string]string{}, States: errand.States(), Servers: len(s.Servers)}
	if len(p.Concerns) > maxConcerns {
		p.Concerns, p.MoreConcerns = p.Concerns[:maxConcerns], len(p.Concerns)-maxConcerns
	}
	for _, server := range s.Servers {
		p.Running, p.Workers = p.Running+server.Running, p.Workers+server.Workers
	}
	readings, _ := h.cache.Failures(r.Context(), s.Counts) // The concerns do without their errors if this fails, and the Failures page says why.
	for state, groups := range readings {
		p.Errors[string(state)] = map[string]string{}
		for _, group := range slices.Backward(groups.Groups) {
			p.Errors[string(state)][group.Kind] = group.Error
		}
	}
	return p, nil
}

// A listing is a page of the named things that match a search.
type listing[T any] struct {
	Items      []T
	Total      int // It counts the items before the search.
	Text, More string
}

func listingOf[T any](r *http.Request, all []T, name func(T) string) listing[T] {
	const size = 2 * pageSize
	query := r.URL.Query()
	l := listing[T]{Total: len(all), Text: query.Get("q")}
	text := strings.ToLower(l.Text)
	l.Items = slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !strings.Contains(strings.ToLower(name(item)), text) })
	skip, _ := strconv.Atoi(query.Get("skip")) // Anything but a number means the first page.
	l.Items = l.Items[min(max(skip, 0), len(l.Items)):]
	if len(l.Items) > size {
		l.Items, l.More = l.Items[:size], withQuery("."+r.URL.Path, with(query, "skip", strconv.Itoa(max(skip, 0)+size)))
	}
	return l
}

func (h *Handler) queuesPage(r *http.Request, _ *frame) (listing[errand.QueueInfo], error) {
	queues, err := h.cache.Queues(r.Context())
	return listingOf(r, queues, func(q errand.QueueInfo) string { return q.Name }), err
}

type schedulesPage struct {
	Items    []jsonview.Schedule
	LastRuns map[errand.ID]*errand.Job
	Text     string
	Skipping bool
	Narrowed bool   // There may be schedules that the page leaves out.
	More     string // the address of the next part
	Reached  string // It is the name at which a search ran out of time.
}

func (h *Handler) schedulesPage(r *http.Request, fr *frame) (p schedulesPage, err error) {
	query := r.URL.Query()
	f := errand.ScheduleFilter{Text: strings.TrimSpace(query.Get("q")), Skipping: query.Get("skipping") == "true", Cursor: query.Get("cursor"), Limit: pageSize}
	found, err := lookup.Schedules(r.Context(), h.client, f)
	if err != nil {
		return p, err
	}
	p = schedulesPage{Items: jsonview.List(found.Schedules, jsonview.NewSchedule), Text: f.Text, Skipping: f.Skipping, Narrowed: f.Text+f.Cursor != "" || f.Skipping}
	if found.Cursor != "" {
		p.More = withQuery("schedules", with(query, "cursor", found.Cursor))
		if len(p.Items) < pageSize {
			p.Reached = found.Cursor
		}
	}
	// A search reads many schedules, so it is not repeated unasked.
	fr.Live = f.Text == ""
	p.LastRuns, err = operator.LastRuns(r.Context(), h.client, found.Schedules)
	return p, err
}

type schedulePage struct {
	jsonview.Schedule
	Runs     []*errand.Job
	Overlaps []string
	Folder   string // It is set if the schedule's script comes from a watched folder.
}

func (h *Handler) schedulePage(r *http.Request, fr *frame) (p schedulePage, err error) {
	s, err := h.client.Schedule(r.Context(), r.URL.Query().Get("name"))
	if err != nil {
		return p, err
	}
	fr.Title = s.Name
	runs, err := h.client.Find(r.Context(), errand.Filter{Schedule: s.Name, Limit: maxRelatives, MaxScan: lookup.Stride})
	if err != nil {
		return p, err
	}
	p = schedulePage{Schedule: jsonview.NewSchedule(s), Runs: runs.Jobs, Overlaps: notation.OverlapNames}
	slices.Reverse(p.Skipped)
	if h.scripts == nil {
		return p, nil
	}
	owner, err := h.scripts.ScheduleOwner(r.Context(), s.Name)
	if owner != nil {
		p.Folder = owner.Current.Folder
	}
	return p, err
}

type serversPage struct {
	listing[jsonview.Server] // The view leaves out the error texts of a store's driver.
	InForce                  retentionText
	Stated                   []statedRetention
}

// retentionText is a retention in words. A field that is not set is empty.
type retentionText struct{ Age, Count, Logs string }

type statedRetention struct {
	retentionText
	Program string
	Since   time.Time
	Version string
	Running bool
	Loss    string // what withdrawing it erases
}

func (h *Handler) serversPage(r *http.Request, _ *frame) (p serversPage, err error) {
	servers, err := h.cache.Servers(r.Context())
	if err != nil {
		return p, err
	}
	p.listing = listingOf(r, jsonview.List(servers, jsonview.NewServer), func(s jsonview.Server) string { return s.Name })
	inForce, stated, err := h.client.Retention(r.Context())
	p.InForce = describeRetention(inForce)
	for _, s := range stated {
		p.Stated = append(p.Stated, statedRetention{
			retentionText: describeRetention(s.Retention), Program: s.Program, Since: s.Since, Version: s.Version,
			Running: slices.ContainsFunc(servers, func(server errand.ServerInfo) bool { return server.Program == s.Program }),
			Loss:    describeLoss(inForce, operator.RetentionWithout(h.client, stated, s.Program)),
		})
	}
	return p, err
}

// describeRetention rounds nothing, since someone may decide by it what to erase.
func describeRetention(r errand.Retention) (t retentionText) {
	const day = 24 * time.Hour
	switch {
	case r.Age == 0:
	case r.Age%day == 0:
		t.Age = words.Plural(int(r.Age/day), "day")
	case r.Age%time.Hour == 0:
		t.Age = words.Plural(int(r.Age/time.Hour), "hour")
	default:
		t.Age = r.Age.String()
	}
	if r.Count > 0 {
		t.Count = words.Plural(r.Count, "job")
	}
	if r.LogBytes > 0 {
		size, units := r.LogBytes, []string{"bytes", "KiB", "MiB", "GiB"}
		for size%1024 == 0 && len(units) > 1 {
			size, units = size/1024, units[1:]
		}
		t.Logs = words.Number(size) + " " + units[0]
	}
	return t
}

func describeLoss(before, after errand.Retention) string {
	var lost []string
	was, will := describeRetention(before), describeRetention(after)
	if after.Age < before.Age {
		lost = append(lost, fmt.Sprintf("succeeded, cancelled and skipped jobs that ended over %s ago (now kept for %s)", will.Age, was.Age))
	}
	if after.Count < before.Count {
		lost = append(lost, fmt.Sprintf("all but the latest %s that succeeded or were cancelled or skipped (now %s)", will.Count, was.Count))
	}
	if after.LogBytes < before.LogBytes {
		lost = append(lost, fmt.Sprintf("the oldest logs, down to %s (now %s)", will.Logs, was.Logs))
	}
	if len(lost) == 0 {
		return "Nothing is erased, since the other programs' settings or the defaults keep as much."
	}
	return "Within seconds, servers erase for good: " + strings.Join(lost, "; ") + ". Failed jobs stay."
}
