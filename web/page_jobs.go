package web

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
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

	Total      int    // of the jobs that match, if Counted
	AtLeast    bool   // there may be more
	Counted    bool   // the store's or a batch's counts tell the total
	Narrowed   bool   // by more than the state
	Query      string // the filter, for bulk actions
	More       string // the address of the next page
	Partial    bool   // the page is short because the search was put down
	Read       int    // about how many jobs it has looked at, on earlier pages too
	ToRead     int    // how many it must, if that is known
	Everything bool   // the filter is empty
}

type stateTab struct {
	State   errand.State // empty for all
	Count   int
	AtLeast bool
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
	// An ID that names no job is searched for like any text: it may be a customer's.
	if j, err := h.job(r.Context(), f.Text); err == nil {
		return p, elsewhereError("jobs/" + j.ID.String())
	}
	p = jobsPage{Filter: f, Actions: actionsFor(s.States...), Periods: periods, Everything: f.empty()}
	h.endIfNoMembers(r.Context(), s)
	if p.Jobs, err = s.next(r.Context(), h.client, pageSize); err != nil {
		return p, err
	}
	query := f.values()
	if !s.ended {
		readBefore, _ := strconv.Atoi(r.URL.Query().Get("read")) // anything else is none
		p.Read, p.Partial = max(readBefore, 0)+s.read, len(p.Jobs) < pageSize
		p.More = withQuery("jobs", with(with(query, "cursor", s.cursor()), "read", strconv.Itoa(p.Read)))
		if f.Tag+f.Schedule+f.Batch+f.ChildOf+f.Since+f.Until == "" {
			p.ToRead = max(s.total(fr.Counts), p.Read)
		}
	}
	// A search reads many jobs, so it is not repeated unasked.
	fr.Live = f.countable() || f.Text+f.Group == "" && !p.Partial
	p.Narrowed = len(with(query, "state", "")) > 0
	p.Query = query.Encode()
	if f.empty() {
		p.Query = url.Values{"state": jsonview.List(errand.States(), func(s errand.State) string { return string(s) })}.Encode()
	}
	if err := h.addTabs(r.Context(), &p, s, fr.Counts); err != nil {
		return p, err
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

// addTabs counts the jobs of each tab, if the filter has no more than the store or one batch can count.
func (h *Handler) addTabs(ctx context.Context, p *jobsPage, s *search, counts errand.Counts) error {
	query, c := p.Filter.values(), census{Counts: map[errand.State]int{}}
	p.Counted = p.Filter.countable()
	for _, state := range errand.States() {
		c.Counts[state] = (&search{Filter: errand.Filter{States: []errand.State{state}, Kinds: s.Kinds, Queues: s.Queues}}).total(counts)
	}
	if len(with(query, "state", "")) == 1 && !s.Batch.IsZero() {
		batch, err := h.client.Job(ctx, s.Batch)
		if err == nil && batch.Members != nil {
			p.Counted = true
			c, err = h.takeCensus(ctx, batch)
		}
		if err != nil && !errors.Is(err, errand.ErrNotFound) {
			return err
		}
	}
	p.Tabs = []stateTab{{Link: withQuery("jobs", with(query, "state", "")), Current: len(s.States) == 0, AtLeast: len(c.AtLeast) > 0}}
	for _, state := range errand.States() {
		tab := stateTab{state, c.Counts[state], c.AtLeast[state], withQuery("jobs", with(query, "state", string(state))), slices.Contains(s.States, state)}
		p.Tabs = append(p.Tabs, tab)
		p.Tabs[0].Count += tab.Count
		if allows(s.States, state) {
			p.Total, p.AtLeast = p.Total+tab.Count, p.AtLeast || tab.AtLeast
		}
	}
	return nil
}

// with returns a copy of query with one value set, or removed if it is empty.
func with(query url.Values, name, value string) url.Values {
	query = maps.Clone(query)
	query.Set(name, value)
	if value == "" {
		query.Del(name)
	}
	return query
}

func choices(counts errand.Counts, chosen []string, name func(errand.Count) string) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(jsonview.List(counts, name), chosen...))))
}
