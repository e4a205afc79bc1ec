package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// A point is the size of a deployment. A number is zero if the workload does not vary it.
type point struct{ Servers, Kinds, Queues int }

// with replaces the numbers that both points have by those of other.
func (p point) with(other point) point {
	replace := func(own, by int) int {
		if own == 0 {
			return 0
		}
		return cmp.Or(by, own)
	}
	return point{replace(p.Servers, other.Servers), replace(p.Kinds, other.Kinds), replace(p.Queues, other.Queues)}
}

func (p point) String() string {
	var parts []string
	add := func(n int, noun string) {
		if n > 0 {
			parts = append(parts, english.Plural(n, noun, ""))
		}
	}
	add(p.Servers, "server")
	add(p.Kinds, "kind")
	add(p.Queues, "queue")
	return strings.Join(parts, ", ")
}

// defaultQueue is the default of errand, River and Asynq alike.
const defaultQueue = "default"

// A mix gives each job its kind and queue, the same in every process and for every library.
// Kinds are dealt over the queues, and the nth lane has 1/n as many jobs as the first.
type mix struct {
	kinds, queues []string
	seed          uint64
	// cumulative holds, for each lane, its weight plus those of the lanes before it.
	cumulative []float64
}

func newMix(p point, seed uint64) mix {
	m := mix{kinds: []string{kindName}, queues: []string{defaultQueue}, seed: seed}
	for i := 1; i < p.Kinds; i++ {
		m.kinds = append(m.kinds, fmt.Sprint("kind-", i))
	}
	for i := 1; i < p.Queues; i++ {
		m.queues = append(m.queues, fmt.Sprint("queue-", i))
	}
	var total float64
	for lane := range max(len(m.kinds), len(m.queues)) {
		total += laneWeight(lane)
		m.cumulative = append(m.cumulative, total)
	}
	return m
}

func laneWeight(lane int) float64 { return 1 / float64(lane+1) }

func (m mix) totalWeight() float64 { return m.cumulative[len(m.cumulative)-1] }

// of returns the index of a job's kind, and its queue.
func (m mix) of(job int) (kind int, queue string) {
	var lane int
	if len(m.cumulative) > 1 {
		lane, _ = slices.BinarySearch(m.cumulative, m.random(job).Float64()*m.totalWeight())
	}
	return lane % len(m.kinds), m.queues[lane%len(m.queues)]
}

// random returns numbers that depend only on the seed and on n.
func (m mix) random(n int) *rand.Rand { return rand.New(rand.NewPCG(m.seed, uint64(n))) }

// share returns the part of all jobs that goes to a queue.
func (m mix) share(queue string) float64 {
	var weight float64
	for lane := slices.Index(m.queues, queue); lane < len(m.cumulative); lane += len(m.queues) {
		weight += laneWeight(lane)
	}
	return weight / m.totalWeight()
}
