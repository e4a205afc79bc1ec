package web

import (
	"net/http"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/web/internal/api"
	"github.com/errand/errand/web/internal/lookup"
)

type failuresPage struct {
	Kind     string
	Tabs     []lookup.KindCount
	Total    int // of all kinds
	Sections []failuresSection
}

// A failuresSection has the groups of one state.
type failuresSection struct {
	State   errand.State
	Total   int
	Actions []api.Action
	Groups  []errand.FailureGroup
	Hidden  int // It counts the groups that are not listed.
	// At is when the groups were counted, if ever, and Behind says that they no longer add up to Total.
	At     time.Time
	Behind bool
}

func (h *Handler) failuresPage(r *http.Request, fr *frame) (p failuresPage, err error) {
	p.Kind, p.Total = r.URL.Query().Get("kind"), fr.Counts.Total(lookup.FailingStates...)
	byKind := lookup.CountByKind(fr.Counts, lookup.FailingStates...)
	p.Tabs = slices.Clone(byKind[:min(len(byKind), pageSize)])
	isChosen := func(t lookup.KindCount) bool { return t.Kind == p.Kind }
	if p.Kind != "" && !slices.ContainsFunc(p.Tabs, isChosen) {
		byKind = append(byKind, lookup.KindCount{Kind: p.Kind}) // The chosen kind may have no failures.
		p.Tabs = append(p.Tabs, byKind[slices.IndexFunc(byKind, isChosen)])
	}
	groupings, err := h.cache.Failures(r.Context(), fr.Counts)
	for _, state := range lookup.FailingStates {
		s := failuresSection{State: state, Actions: actionsFor(state), At: groupings[state].At}
		hasJobs, grouped := map[string]bool{}, 0
		for _, c := range fr.Counts {
			if c.State == state && (p.Kind == "" || c.Kind == p.Kind) {
				s.Total, hasJobs[c.Kind] = s.Total+c.N, true
			}
		}
		for _, g := range groupings[state].Groups {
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
