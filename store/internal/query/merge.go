package query

import "slices"

// Fetch returns, in order, the next n items of a source: those that follow
// *after, or its first ones if after is nil. Fewer than n ends the source.
type Fetch[S, T any] func(source S, after *T, n int) ([]T, error)

// Merge returns the first limit items of the sources, which are each ordered by
// compare. Fewer than limit means that there are no more.
//
// The sources share the limit for their first pages, and one that runs out gets
// a page twice as long. So a lone source is fetched once, and k sources yield
// at most 3*limit+k items between them.
func Merge[S, T any](sources []S, limit int, compare func(a, b T) int, fetch Fetch[S, T]) ([]T, error) {
	if len(sources) == 0 || limit <= 0 {
		return nil, nil
	}
	if len(sources) == 1 {
		return fetch(sources[0], nil, limit)
	}

	// The readers are kept sorted by the first item of their pages, the next one last.
	var open []*reader[S, T]
	enter := func(r *reader[S, T]) {
		if len(r.page) > 0 {
			at, _ := slices.BinarySearchFunc(open, r, func(a, b *reader[S, T]) int { return compare(b.page[0], a.page[0]) })
			open = slices.Insert(open, at, r)
		}
	}
	share := (limit-1)/len(sources) + 1
	for _, source := range sources {
		page, err := fetch(source, nil, share)
		if err != nil {
			return nil, err
		}
		enter(&reader[S, T]{source, page, share, len(page) < share})
	}

	var items []T
	for len(open) > 0 && len(items) < limit {
		r := open[len(open)-1]
		item := &r.page[0]
		items, open, r.page = append(items, *item), open[:len(open)-1], r.page[1:]
		if len(r.page) == 0 && !r.ended && len(items) < limit {
			r.asked = min(2*r.asked, limit-len(items))
			page, err := fetch(r.source, item, r.asked)
			if err != nil {
				return nil, err
			}
			r.page, r.ended = page, len(page) < r.asked
		}
		enter(r)
	}
	return items, nil
}

type reader[S, T any] struct {
	source S
	page   []T // These items were fetched and are not yet taken.
	asked  int // This is the n of the last fetch.
	ended  bool
}
