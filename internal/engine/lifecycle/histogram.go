package lifecycle

import (
	"math"
	"math/bits"
	"time"
)

// A Histogram counts durations in buckets of microseconds, eight for each doubling, so
// that the middle of a bucket is within 7% of all that it holds.
type Histogram struct {
	buckets [histogramSize]int64
	Max     time.Duration
}

const (
	bucketBits    = 3
	histogramSize = 40 << bucketBits // up to 50 days
)

// Add counts a duration. One below zero, from a clock that was put back, counts as zero.
func (h *Histogram) Add(d time.Duration) {
	micros := uint64(max(d, 0) / time.Microsecond)
	shift := max(bits.Len64(micros)-bucketBits-1, 0)
	h.buckets[min(shift<<bucketBits+int(micros>>shift), histogramSize-1)]++
	h.Max = max(h.Max, d)
}

// Quantile returns the duration that the given share of those counted does not exceed.
func (h *Histogram) Quantile(share float64) time.Duration {
	var total int64
	for _, n := range &h.buckets {
		total += n
	}
	left := int64(math.Ceil(share * float64(total)))
	if left == total {
		return h.Max
	}
	for i, n := range &h.buckets {
		left -= n
		if left <= 0 {
			shift := max(i>>bucketBits-1, 0)
			middle := int64(i-shift<<bucketBits)<<shift + 1<<shift/2
			return min(time.Duration(middle)*time.Microsecond, h.Max)
		}
	}
	return h.Max
}

// fields is the stored form. Reading adds to h.
func (h *Histogram) fields(c *codec, maxTag, bucketTag byte) {
	longest := h.Max
	number(c, maxTag, &longest)
	if c.reading {
		h.Max = max(h.Max, longest)
		for c.has(bucketTag, false) {
			i, n := c.varint(0), c.varint(0)
			h.buckets[min(max(i, 0), histogramSize-1)] += n
		}
		return
	}
	for i, n := range &h.buckets {
		if c.has(bucketTag, n != 0) {
			c.varint(int64(i))
			c.varint(n)
		}
	}
}
