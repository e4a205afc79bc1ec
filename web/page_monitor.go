package web

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
)

type overviewPage struct {
	Concerns         []concern
	MoreConcerns     int
	Errors           map[string]map[string]string // the commonest, by state and kind
	States           []errand.State
	Servers          int
	Running, Workers int
}

func (h *Handler) overviewPage(r *http.Request, _ *frame) (p overviewPage, err error) {
	const maxConcerns = 8
	s, err := h.readStatus(r.Context())
	if err != nil {
		return p, err
	}
	p = overviewPage{Concerns: s.concerns(), Errors: map[string]map[string]string{}, States: errand.States(), Servers: len(s.Servers)}
	if len(p.Concerns) > maxConcerns {
		p.Concerns, p.MoreConcerns = p.Concerns[:maxConcerns], len(p.Concerns)-maxConcerns
	}
	for _, server := range s.Servers {
		p.Running, p.Workers = p.Running+server.Running, p.Workers+server.Workers
	}
	readings, _ := h.groupsOf(r.Context(), s.Counts) // the concerns stand without their errors, and Failures says what is wrong
	for state, groups := range readings {
		p.Errors[string(state)] = map[string]string{}
		for _, group := range slices.Backward(groups.value) {
			p.Errors[string(state)][group.Kind] = group.Error
		}
	}
	return p, nil
}

// A listing is a page of the named things that match a search.
type listing[T any] struct {
	Items      []T
	Total      int // before the search
	Text, More string
}

func listingOf[T any](r *http.Request, all []T, name func(T) string) listing[T] {
	const size = 2 * pageSize
	query := r.URL.Query()
	l := listing[T]{Total: len(all), Text: query.Get("q")}
	text := strings.ToLower(l.Text)
	l.Items = slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !strings.Contains(strings.ToLower(name(item)), text) })
	skip, _ := strconv.Atoi(query.Get("skip")) // anything else is the first page
	l.Items = l.Items[min(max(skip, 0), len(l.Items)):]
	if len(l.Items) > size {
		l.Items, l.More = l.Items[:size], withQuery("."+r.URL.Path, with(query, "skip", strconv.Itoa(max(skip, 0)+size)))
	}
	return l
}

func (h *Handler) queuesPage(r *http.Request, _ *frame) (listing[errand.QueueInfo], error) {
	queues, err := h.cache.queues.get(r.Context())
	return listingOf(r, queues, func(q errand.QueueInfo) string { return q.Name }), err
}

type schedulesPage struct {
	Items    []jsonview.Schedule
	LastRuns map[errand.ID]*errand.Job
	Text     string
	Skipping bool
	Narrowed bool   // so there may be others
	More     string // the address of the next part
	Reached  string // the name at which a search stopped short of a page
}

func (h *Handler) schedulesPage(r *http.Request, fr *frame) (p schedulesPage, err error) {
	query := r.URL.Query()
	f := errand.ScheduleFilter{Text: strings.TrimSpace(query.Get("q")), Skipping: query.Get("skipping") == "true", Cursor: query.Get("cursor"), Limit: pageSize}
	found, err := h.findSchedules(r.Context(), f)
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
	ids := slices.DeleteFunc(jsonview.List(p.Items, func(s jsonview.Schedule) errand.ID { return s.LastRun }), errand.ID.IsZero)
	if len(ids) == 0 {
		return p, nil
	}
	runs, err := h.client.Find(r.Context(), errand.Filter{IDs: ids, Limit: len(ids)})
	p.LastRuns = map[errand.ID]*errand.Job{}
	for _, j := range runs.Jobs {
		p.LastRuns[j.ID] = j
	}
	return p, err
}

type schedulePage struct {
	jsonview.Schedule
	Runs     []*errand.Job
	Overlaps []string
	Folder   string // the watched one whose script it belongs to, if any
}

func (h *Handler) schedulePage(r *http.Request, fr *frame) (p schedulePage, err error) {
	s, err := h.client.Schedule(r.Context(), r.URL.Query().Get("name"))
	if err != nil {
		return p, err
	}
	fr.Title = s.Name
	runs, err := h.client.Find(r.Context(), errand.Filter{Schedule: s.Name, Limit: maxRelatives, MaxScan: stride})
	if err != nil {
		return p, err
	}
	p = schedulePage{Schedule: jsonview.NewSchedule(s), Runs: runs.Jobs, Overlaps: notation.OverlapNames}
	slices.Reverse(p.Skipped)
	owner, err := h.scheduleOwner(r.Context(), s.Name)
	if owner != nil {
		p.Folder = owner.Current.Folder
	}
	return p, err
}
