package cron

import (
	"iter"
	"math/bits"
)

// A set holds numbers from 0 to 63, one bit each.
type set uint64

func only(n int) set { return 1 << n }

func (s set) has(n int) bool { return s&only(n) != 0 }

// from yields the members that are at least n, in ascending order.
func (s set) from(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s >> n << n; rest != 0; rest &= rest - 1 {
			if !yield(bits.TrailingZeros64(uint64(rest))) {
				return
			}
		}
	}
}
