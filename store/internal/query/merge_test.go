package query_test

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/errand/errand/store/internal/query"
)

func page(stream []int, after *int, n int) []int {
	if after != nil {
		stream = stream[slices.Index(stream, *after)+1:]
	}
	return stream[:min(n, len(stream))]
}

func TestMergeMatchesSortingAndReadsLittle(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		streams := make([][]int, 1+random.IntN(20))
		total, limit := random.IntN(400), random.IntN(150)
		var want []int
		into := 0
		for item := range total {
			if random.IntN(10) == 0 {
				into = random.IntN(len(streams))
			}
			streams[into] = append(streams[into], item)
			if item < limit {
				want = append(want, item)
			}
		}
		read := 0
		got, err := query.Merge(streams, limit, cmp.Compare, func(s []int, after *int, n int) ([]int, error) {
			items := page(s, after, n)
			read += len(items)
			return items, nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("first %d of %v = %v, %v", limit, streams, got, err)
		}
		if most := 3*limit + len(streams); read > most {
			t.Fatalf("read %d items of %d streams for the first %d; want at most %d", read, len(streams), limit, most)
		}
	}
}

func TestMergeReturnsTheErrorOfAnyFetch(t *testing.T) {
	broken := errors.New("broken")
	for failAt := range 3 {
		calls := 0
		_, err := query.Merge([][]int{{1, 2, 3, 4}, {5}}, 4, cmp.Compare, func(s []int, after *int, n int) ([]int, error) {
			calls++
			if calls > failAt {
				return nil, broken
			}
			return page(s, after, n), nil
		})
		if !errors.Is(err, broken) {
			t.Errorf("fetch %d failed, and Merge returned %v", failAt, err)
		}
	}
}
