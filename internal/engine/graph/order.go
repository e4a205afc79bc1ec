package graph

import (
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// InOrder returns the indexes of drafts so that each comes after its parents
// and its batch, and otherwise as given, and counts each batch's members. It
// refuses drafts that would wait for each other for ever.
func InOrder(drafts []*job.Job) ([]int, error) {
	index := make(map[store.ID]int, len(drafts))
	for i, j := range drafts {
		if _, twice := index[j.ID]; twice {
			return nil, refusal.Invalid("job %s is in the call twice", job.Show(j.ID))
		}
		index[j.ID] = i
	}

	// Each draft has two moments, 2i its start and 2i+1 its end; needs lists
	// the moments that must come before each.
	needs := make([][]int, 2*len(drafts))
	for i, j := range drafts {
		start, end := 2*i, 2*i+1
		needs[end] = append(needs[end], start)
		if batch, ok := index[j.Batch]; ok {
			drafts[batch].Members.Total++
			j.Joins = false
			needs[start] = append(needs[start], 2*batch)
			needs[2*batch+1] = append(needs[2*batch+1], end)
		}
		for _, p := range j.Parents {
			if parent, ok := index[p.ID]; ok {
				needs[start] = append(needs[start], 2*parent+1)
			}
		}
	}

	const visiting, visited = 1, 2
	marks := make([]uint8, len(needs))
	order := make([]int, 0, len(drafts))
	var visit func(moment int) error
	visit = func(moment int) error {
		switch j := drafts[moment/2]; marks[moment] {
		case visited:
			return nil
		case visiting:
			return refusal.Invalid("%s %s would wait for itself, through its parents or its batch: it is a cycle", j.Kind, job.Show(j.ID))
		}
		marks[moment] = visiting
		for _, before := range needs[moment] {
			if err := visit(before); err != nil {
				return err
			}
		}
		marks[moment] = visited
		if moment%2 == 0 {
			order = append(order, moment/2)
		}
		return nil
	}
	for i := range drafts {
		if err := visit(2 * i); err != nil {
			return nil, err
		}
	}
	return order, nil
}
