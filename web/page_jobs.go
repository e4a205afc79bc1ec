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
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/web/internal/api"
	"github.com/errand/errand/web/internal/lookup"
)

const pageSize = 50

type jobsPage struct {
	Filter        lookup.Filter
	Tabs          []stateTab
	Kinds, Queues []string
	Periods       []period
	Chips         []chip
	Jobs          []*errand.Job
	Actions       []api.Action

	Counted    bool   // The store's or a batch's counts tell the total.
	Total      int    // It counts the jobs that match, if Counted is set.
	AtLeast    bool   // There may be more than Total.
	Narrowed   bool   // The filter has more than states.
	Query      string // It is the filter, encoded for bulk actions.
	More       string // It is the address of the next page.
	Partial    bool   // The page is short because the search ran out of time.
	Read       int    // The search has looked at about this many jobs, on earlier pages too.
	ToRead     int    // The search must look at this many, if that is known.
	Everything bool   // The filter is empty.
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
	f := lookup.FilterOf(r.URL.Query())
	s, err := f.Search(r.URL.Query().Get("cursor"))
	if err != nil {
		return p, err
	}
	// An ID that names no job is searched for like any text: it may be a customer's.
	if j, err := lookup.Job(r.Context(), h.client, f.Text); err == nil {
		return p, elsewhereError("jobs/" + j.ID.String())
	}
	p = jobsPage{Filter: f, Actions: actionsFor(s.States...), Periods: periods, Everything: f.Empty()}
	h.endIfNoMembers(r.Context(), s)
	if p.Jobs, err = s.Next(r.Context(), h.client, pageSize); err != nil {
		return p, err
	}
	query := f.Values()
	if !s.Ended {
		readBefore, _ := strconv.Atoi(r.URL.Query().Get("read")) // Anything but a number counts as 0.
		p.Read, p.Partial = max(readBefore, 0)+s.Read, len(p.Jobs) < pageSize
		p.More = withQuery("jobs", with(with(query, "cursor", s.NextCursor()), "read", strconv.Itoa(p.Read)))
		if f.Tag+f.Schedule+f.Batch+f.ChildOf+f.Since+f.Until == "" {
			p.ToRead = max(s.Total(fr.Counts), p.Read)
		}
	}
	// A search reads many jobs, so it is not repeated unasked.
	fr.Live = f.Countable() || f.Text+f.Group == "" && !p.Partial
	p.Narrowed = len(with(query, "state", "")) > 0
	p.Query = query.Encode()
	if f.Empty() {
		p.Query = url.Values{"state": notation.StateNames(errand.States())}.Encode()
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

// addTabs counts the jobs of each tab, if the counts of the store or of one batch cover the filter.
func (h *Handler) addTabs(ctx context.Context, p *jobsPage, s *lookup.Search, counts errand.Counts) error {
	query, c := p.Filter.Values(), census{Counts: map[errand.State]int{}}
	p.Counted = p.Filter.Countable()
	for _, state := range errand.States() {
		c.Counts[state] = (&lookup.Search{Filter: errand.Filter{States: []errand.State{state}, Kinds: s.Kinds, Queues: s.Queues}}).Total(counts)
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
		if lookup.Allows(s.States, state) {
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

// actionsFor returns the actions that a job in one of the states allows, or all of them if no state is given.
func actionsFor(states ...errand.State) []api.Action {
	return slices.DeleteFunc(slices.Clone(api.Actions), func(a api.Action) bool {
		return !slices.ContainsFunc(a.States(), func(s errand.State) bool { return lookup.Allows(states, s) })
	})
}

// actionsOn returns the actions that would change a job.
func actionsOn(j *errand.Job) []api.Action {
	return slices.DeleteFunc(actionsFor(j.State), func(a api.Action) bool {
		hasNoCopy := j.Members != nil && j.State == errand.Succeeded
		return a.Name == "requeue" && hasNoCopy || a.Name == "cancel" && j.Cancelling != ""
	})
}
