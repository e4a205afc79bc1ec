package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
)

// failingStates are those of jobs that have an error to group by. What is failing now comes first.
var failingStates = []errand.State{errand.Retrying, errand.Failed}

type failureGroups struct {
	Groups []jsonview.FailureGroup `json:"groups" doc:"Largest first."`
	Read   int                     `json:"read" doc:"How many jobs the groups hold."`
}

func (h *Handler) addFailuresAPI() {
	type Filter = filter // huma reads only exported fields
	type failuresInput struct{ Filter }
	registerQuiet(h, operation{
		id: "list-failures", route: "GET /failures", tag: "Jobs", summary: "Group failed or retrying jobs by kind and cause",
		notes: "The state is failed unless you name retrying, or both. Errors that differ only in numbers, IDs and addresses share a group, " +
			"but a status or a code keeps them apart. The counts are complete, so an answer may take seconds for each million jobs.",
	}, longestGrouping, func(ctx context.Context, in *failuresInput) (*body[failureGroups], error) {
		s, err := in.search("")
		if err != nil {
			return nil, err
		}
		if len(s.States) == 0 {
			s.States = []errand.State{errand.Failed}
		}
		groups, err := h.client.Failures(ctx, s.Filter)
		all := failureGroups{Groups: jsonview.List(groups, jsonview.NewFailureGroup)}
		for _, g := range groups {
			all.Read += g.Count
		}
		return answer(all, err)
	})
}

const longestGrouping = 5 * time.Minute

// groupsOf returns the latest complete groups of each of the failingStates, as far as they come without a wait.
func (h *Handler) groupsOf(ctx context.Context, counts errand.Counts) (map[errand.State]reading[[]errand.FailureGroup], error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	all := map[errand.State]reading[[]errand.FailureGroup]{}
	for _, state := range failingStates {
		if counts.Total(state) == 0 {
			continue
		}
		groups, err := h.cache.failures[state].get(ctx)
		if err != nil {
			return nil, err
		}
		all[state] = groups
	}
	return all, nil
}

type failuresPage struct {
	Kind     string
	Tabs     []kindCount
	Total    int // of all kinds
	Sections []failuresSection
}

type kindCount struct {
	Kind  string
	Count int
}

// A failuresSection has the groups of one state.
type failuresSection struct {
	State   errand.State
	Total   int
	Actions []action
	Groups  []errand.FailureGroup
	Hidden  int // groups
	// At is when the groups were counted, if ever, and Behind says that they no longer add up to Total.
	At     time.Time
	Behind bool
}

func (h *Handler) failuresPage(r *http.Request, fr *frame) (p failuresPage, err error) {
	p.Kind, p.Total = r.URL.Query().Get("kind"), fr.Counts.Total(failingStates...)
	byKind := countByKind(fr.Counts, failingStates...)
	p.Tabs = slices.Clone(byKind[:min(len(byKind), pageSize)])
	if isChosen := func(t kindCount) bool { return t.Kind == p.Kind }; p.Kind != "" && !slices.ContainsFunc(p.Tabs, isChosen) {
		p.Tabs = append(p.Tabs, kindCount{Kind: p.Kind})
		if i := slices.IndexFunc(byKind, isChosen); i >= 0 {
			p.Tabs[len(p.Tabs)-1] = byKind[i]
		}
	}
	readings, err := h.groupsOf(r.Context(), fr.Counts)
	for _, state := range failingStates {
		s := failuresSection{State: state, Actions: actionsFor(state), At: readings[state].at}
		hasJobs, grouped := map[string]bool{}, 0
		for _, c := range fr.Counts {
			if c.State == state && (p.Kind == "" || c.Kind == p.Kind) {
				s.Total, hasJobs[c.Kind] = s.Total+c.N, true
			}
		}
		for _, g := range readings[state].value {
			if hasJobs[g.Kind] {
				s.Groups, grouped = append(s.Groups, g), grouped+g.Count
			}
		}
		s.Behind, s.Hidden = grouped != s.Total, max(len(s.Groups)-2*pageSize, 0)
		s.Groups = s.Groups[:len(s.Groups)-s.Hidden]
		if s.Total > 0 {
			p.Sections = append(p.Sections, s)
		}
	}
	return p, err
}

// unlisted returns how many of a group's jobs have none of its listed variants.
func unlisted(g errand.FailureGroup) int {
	n := g.Count
	for _, v := range g.Variants {
		n -= v.Count
	}
	return n
}

// countByKind returns the kinds that have jobs in some states, largest first.
func countByKind(counts errand.Counts, states ...errand.State) (kinds []kindCount) {
	sums := map[string]int{}
	for _, c := range counts {
		if slices.Contains(states, c.State) {
			sums[c.Kind] += c.N
		}
	}
	for kind, n := range sums {
		kinds = append(kinds, kindCount{kind, n})
	}
	slices.SortFunc(kinds, func(a, b kindCount) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kind, b.Kind)) })
	return kinds
}
