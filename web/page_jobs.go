package web

import (
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/jsonview"
)

const pageSize = 50

type jobsPage struct {
	Filter        filter
	Tabs          []stateTab
	Kinds, Queues []string
	Periods       []period
	Chips         []chip
	Jobs          []*errand.Job
	Actions       []action

	Total    int    // of the jobs that match, if Counted
	Counted  bool   // the store's counts tell the total
	Narrowed bool   // by more than the state
	Query    string // the filter, for bulk actions
	More     string // the address of the next page
	Partial  bool   // the page is short because the search was put down
}

type stateTab struct {
	State   errand.State // empty for all
	Count   int
	Link    string
	Current bool
}

type period struct{ Value, Label string }

var periods = []period{{"15m", "Last 15 minutes"}, {"1h", "Last hour"}, {"24h", "Last 24 hours"}, {"168h", "Last 7 days"}}

// A chip is a part of the filter that has no field in the form.
type chip struct{ Name, Label, Value, Without string }

var chipLabels = map[string]string{
	"tag": "Tag", "schedule": "Schedule", "batch": "Batch", "child_of": "Child of", "group": "Failure group", "until": "Until",
}

func (h *Handler) jobsPage(r *http.Request, fr *frame) (p jobsPage, err error) {
	f := filterOf(r.URL.Query())
	s, err := f.search(r.URL.Query().Get("cursor"))
	if err != nil {
		return p, err
	}
	p = jobsPage{Filter: f, Actions: actionsFor(s.States...), Total: s.total(fr.Counts), Counted: f.countable(), Periods: periods}
	if p.Jobs, err = s.next(r.Context(), h.client, pageSize); err != nil {
		return p, err
	}
	query := f.values()
	if !s.ended {
		p.More, p.Partial = withQuery("jobs", with(query, "cursor", s.cursor())), len(p.Jobs) < pageSize
	}
	// A search reads many jobs, so it is not repeated unasked.
	fr.Live = f.countable() || f.Text+f.Group == "" && !p.Partial
	p.Narrowed = len(with(query, "state", "")) > 0
	if p.Query = query.Encode(); f.empty() {
		p.Query = url.Values{"state": jsonview.List(errand.States(), func(s errand.State) string { return string(s) })}.Encode()
	}
	for _, state := range append([]errand.State{""}, errand.States()...) {
		tab := stateTab{State: state, Link: withQuery("jobs", with(query, "state", string(state)))}
		if s.States, tab.Current = nil, len(f.States) == 0; state != "" {
			s.States, tab.Current = []errand.State{state}, slices.Contains(f.States, string(state))
		}
		tab.Count = s.total(fr.Counts)
		p.Tabs = append(p.Tabs, tab)
	}
	p.Kinds = choices(fr.Counts, f.Kinds, func(c errand.Count) string { return c.Kind })
	p.Queues = choices(fr.Counts, f.Queues, func(c errand.Count) string { return c.Queue })
	if f.Since != "" && !slices.ContainsFunc(periods, func(p period) bool { return p.Value == f.Since }) {
		p.Periods = append([]period{{f.Since, "Since " + f.Since}}, periods...)
	}
	for _, name := range slices.Sorted(maps.Keys(chipLabels)) {
		if query.Has(name) {
			p.Chips = append(p.Chips, chip{name, chipLabels[name], query.Get(name), withQuery("jobs", with(query, name, ""))})
		}
	}
	if len(f.States) == 1 {
		fr.Title = title(f.States[0]) + " jobs"
	}
	return p, nil
}

// with returns a copy of query with one value set, or removed if it is empty.
func with(query url.Values, name, value string) url.Values {
	query = maps.Clone(query)
	if query.Set(name, value); value == "" {
		query.Del(name)
	}
	return query
}

func choices(counts errand.Counts, chosen []string, name func(errand.Count) string) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(jsonview.List(counts, name), chosen...))))
}

type failuresPage struct {
	failureGroups
	Kind   string
	Total  int
	Hidden int // groups
	ByKind []concern
}

func (h *Handler) failuresPage(r *http.Request, fr *frame) (p failuresPage, err error) {
	query := r.URL.Query()
	p.Kind = query.Get("kind")
	for _, c := range failedKinds(fr.Counts) {
		if p.ByKind = append(p.ByKind, c); p.Kind == "" || p.Kind == c.Kind {
			p.Total += c.Count
		}
	}
	if fr.Live = len(query) == 0; fr.Live {
		p.failureGroups, err = h.cache.failures.get(r.Context())
	} else {
		p.failureGroups, err = h.groupFailures(r.Context(), filterOf(query), query.Get("cursor"))
	}
	p.Hidden = max(len(p.Groups)-2*pageSize, 0)
	p.Groups = p.Groups[:len(p.Groups)-p.Hidden]
	return p, err
}
