package stats

import (
	"math"
	"math/bits"
	"time"

	"github.com/errand/errand/internal/engine/codec"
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
func (h *Histogram) fields(c *codec.Codec, maxTag, bucketTag byte) {
	longest := h.Max
	codec.Number(c, maxTag, &longest)
	if c.Reading {
		h.Max = max(h.Max, longest)
		for c.Has(bucketTag, false) {
			i, n := c.Varint(0), c.Varint(0)
			h.buckets[min(max(i, 0), histogramSize-1)] += n
		}
		return
	}
	for i, n := range &h.buckets {
		if c.Has(bucketTag, n != 0) {
			c.Varint(int64(i))
			c.Varint(n)
		}
	}
}
