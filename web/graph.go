package web

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/errand/errand"
	"github.com/errand/errand/web/internal/words"
)

// A graph is a drawing of a batch's members, with each to the right of its parents.
type graph struct {
	Width, Height int
	Nodes         []*node
	Edges         []string // SVG paths
	Drawn         int      // members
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
	maxRows  = 8 // in a column, before like members are drawn as one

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
		g.place(column)
	}
	return g
}

// place centres a column, with nodes near their parents so that few edges cross.
func (g *graph) place(column []*node) {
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
