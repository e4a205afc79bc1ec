package web

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/web/internal/lookup"
)

// holdingStates are those in which a member keeps its batch from succeeding, the most pressing first.
var holdingStates = []errand.State{
	errand.Failed, errand.Retrying, errand.Cancelled, errand.Running, errand.Throttled, errand.Scheduled, errand.Enqueued, errand.Awaiting,
}

const maxHolding = 8

// A census counts a batch's direct members, as far as a short search can.
type census struct {
	Counts  map[errand.State]int
	AtLeast map[errand.State]bool // The count of such a state is not complete.
	Holding []*errand.Job         // These are the first members that hold the batch back.
}

// takeCensus looks for members state by state, since a batch counts only those that have ended.
func (h *Handler) takeCensus(ctx context.Context, batch *errand.Job) (census, error) {
	c := census{Counts: operator.MembersByState(*batch.Members), AtLeast: map[errand.State]bool{}}
	unseen := c.Counts[errand.Awaiting] // At first, that is all the unfinished members.
	delete(c.Counts, errand.Awaiting)
	all, err := h.client.Counts(ctx)
	if err != nil {
		return c, err
	}
	deadline := time.Now().Add(lookup.ReadBudget / 2) // The page has other reads to make.
	for _, state := range holdingStates {
		if all.Total(state) == 0 || state.Final() && c.Counts[state] == 0 || !state.Final() && unseen <= 0 {
			continue
		}
		// It reads the batch or all jobs in the state, whichever is less.
		s := &lookup.Search{Filter: errand.Filter{States: []errand.State{state}}, Deadline: deadline}
		if all.Total(state) >= batch.Members.Total {
			s.Batch = batch.ID
		}
		found := 0
		err := s.Walk(ctx, h.client, math.MaxInt, func(j *errand.Job) {
			if j.Batch != batch.ID {
				return
			}
			found++
			if len(c.Holding) < maxHolding {
				c.Holding = append(c.Holding, j)
			}
		})
		if err != nil {
			return c, err
		}
		if !state.Final() {
			c.Counts[state], unseen = found, unseen-found
			if !s.Ended {
				c.AtLeast[state] = true
			}
		}
	}
	if len(c.AtLeast) == 1 || unseen <= 0 { // The unseen members can then be in only one state.
		for state := range c.AtLeast {
			c.Counts[state] += max(unseen, 0)
		}
		clear(c.AtLeast)
	}
	return c, nil
}

// endIfNoMembers spares a search of a whole batch for states in which, by its own counts, it has no member.
func (h *Handler) endIfNoMembers(ctx context.Context, s *lookup.Search) {
	if s.Batch.IsZero() || len(s.States) == 0 || operator.Moving(s.States) {
		return
	}
	// If the batch cannot be read, the search finds out why.
	if batch, err := h.client.Job(ctx, s.Batch); err == nil && batch.Members != nil {
		counts := operator.MembersByState(*batch.Members)
		s.Ended = !slices.ContainsFunc(s.States, func(state errand.State) bool { return counts[state] > 0 })
	}
}
