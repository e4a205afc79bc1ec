// Package merge takes the first items of several ordered streams, and reads
// little more of them than it returns.
package merge

import "container/heap"

// Fetch returns, in order, the next n items of a stream: those that follow
// *after, or its first ones if after is nil. Fewer than n ends the stream.
type Fetch[S, T any] func(stream S, after *T, n int) ([]T, error)

// First returns the first limit items of the streams, which are each ordered by
// compare. Fewer than limit means that there are no more.
//
// The streams share the limit for their first pages, and one that runs out gets
// a page twice as long. So a lone stream is fetched once, and k streams yield
// at most 3*limit+k items between them.
func First[S, T any](streams []S, limit int, compare func(a, b T) int, fetch Fetch[S, T]) ([]T, error) {
	if len(streams) == 0 || limit <= 0 {
		return nil, nil
	}
	if len(streams) == 1 {
		return fetch(streams[0], nil, limit)
	}

	open := &readers[S, T]{compare: compare}
	share := (limit-1)/len(streams) + 1
	for _, stream := range streams {
		page, err := fetch(stream, nil, share)
		if err != nil {
			return nil, err
		}
		if len(page) > 0 {
			open.heap = append(open.heap, &reader[S, T]{stream, page, share, len(page) < share})
		}
	}
	heap.Init(open)

	var items []T
	for open.Len() > 0 {
		r := open.heap[0]
		item := &r.page[0]
		items = append(items, *item)
		if len(items) == limit {
			break
		}
		r.page = r.page[1:]
		if len(r.page) == 0 && !r.ended {
			r.asked = min(2*r.asked, limit-len(items))
			page, err := fetch(r.stream, item, r.asked)
			if err != nil {
				return nil, err
			}
			r.page, r.ended = page, len(page) < r.asked
		}
		if len(r.page) == 0 {
			heap.Pop(open)
		} else {
			heap.Fix(open, 0)
		}
	}
	return items, nil
}

type reader[S, T any] struct {
	stream S
	page   []T // fetched and not yet taken
	asked  int // the n of the last fetch
	ended  bool
}

// readers is a heap, ordered by the head of each reader's page.
type readers[S, T any] struct {
	heap    []*reader[S, T]
	compare func(a, b T) int
}

func (h *readers[S, T]) Len() int      { return len(h.heap) }
func (h *readers[S, T]) Swap(i, j int) { h.heap[i], h.heap[j] = h.heap[j], h.heap[i] }
func (h *readers[S, T]) Push(r any)    { h.heap = append(h.heap, r.(*reader[S, T])) }

func (h *readers[S, T]) Less(i, j int) bool {
	return h.compare(h.heap[i].page[0], h.heap[j].page[0]) < 0
}

func (h *readers[S, T]) Pop() any {
	last := h.heap[len(h.heap)-1]
	h.heap = h.heap[:len(h.heap)-1]
	return last
}
