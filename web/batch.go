package web

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/web/internal/lookup"
	"github.com/errand/errand/web/internal/words"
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

// A graph is a drawing of a batch's members, with each to the right of its parents.
type graph struct {
	Width, Height int
	Nodes         []*node
	Edges         []string // SVG paths
	Drawn         int      // It counts the members.
}

// A node is a member, or several of one kind and state in a crowded column.
type node struct {
	X, Y, Count int
	Kind, Link  string
	Note        string
	State       errand.State
	parents     []*node
}

const (
	maxDrawn = 500
	maxRows  = 8 // In a longer column, members that are alike are drawn as one.

	nodeWidth, nodeHeight = 176, 48
	columnStep, rowStep   = nodeWidth + 56, nodeHeight + 12
)

func draw(batch errand.ID, members []*errand.Job) graph {
	g := graph{Drawn: len(members)}
	columns := columnsOf(members)
	drawnAs := map[errand.ID]*node{}
	drawn := make([][]*node, len(columns))
	for i, column := range columns {
		for _, j := range column {
			alike := slices.IndexFunc(drawn[i], func(n *node) bool { return n.Kind == j.Kind && n.State == j.State })
			n := &node{X: i * columnStep, Kind: j.Kind, State: j.State, Link: "jobs/" + j.ID.String(), Note: shortID(j.ID)}
			if alike >= 0 && len(column) > maxRows {
				n = drawn[i][alike]
				n.Link, n.Note = link("jobs", "batch", batch.String(), "kind", j.Kind, "state", string(j.State)), words.Plural(n.Count+1, "job")
			} else {
				drawn[i] = append(drawn[i], n)
			}
			n.Count++
			drawnAs[j.ID] = n
			for _, id := range j.Parents {
				if parent := drawnAs[id]; parent != nil && !slices.Contains(n.parents, parent) {
					n.parents = append(n.parents, parent)
				}
			}
		}
		g.Width, g.Height = i*columnStep+nodeWidth, max(g.Height, len(drawn[i])*rowStep)
	}
	for _, column := range drawn {
		g.arrange(column)
	}
	return g
}

// arrange centres a column, with nodes near their parents so that few edges cross.
func (g *graph) arrange(column []*node) {
	pull := func(n *node) (y int) {
		for _, parent := range n.parents {
			y += parent.Y
		}
		return y / max(1, len(n.parents))
	}
	slices.SortStableFunc(column, func(a, b *node) int { return cmp.Compare(pull(a), pull(b)) })
	for row, n := range column {
		n.Y = (g.Height-len(column)*rowStep+rowStep-nodeHeight)/2 + row*rowStep
		for _, parent := range n.parents {
			x, y := parent.X+nodeWidth, parent.Y+nodeHeight/2
			g.Edges = append(g.Edges, fmt.Sprintf("M%d %dC%[3]d %[2]d %[3]d %[5]d %[4]d %[5]d", x, y, (x+n.X)/2, n.X, n.Y+nodeHeight/2))
		}
	}
	g.Nodes = append(g.Nodes, column...)
}

// columnsOf sorts members, which come newest first, by their longest chain of parents.
func columnsOf(members []*errand.Job) (columns [][]*errand.Job) {
	byID, depths := map[errand.ID]*errand.Job{}, map[errand.ID]int{}
	for _, j := range members {
		byID[j.ID] = j
	}
	var depth func(j *errand.Job) int
	depth = func(j *errand.Job) int {
		if _, known := depths[j.ID]; !known {
			depths[j.ID] = 0
			for _, id := range j.Parents {
				if parent := byID[id]; parent != nil {
					depths[j.ID] = max(depths[j.ID], depth(parent)+1)
				}
			}
		}
		return depths[j.ID]
	}
	for _, j := range slices.Backward(members) {
		for depth(j) >= len(columns) {
			columns = append(columns, nil)
		}
		columns[depth(j)] = append(columns[depth(j)], j)
	}
	return columns
}
