//go:build unix

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store"
)

const (
	callers = 6
	// Each process has this many bits for its serials, which keeps them all below any tick.
	serialBits = 32
	// Once in every bulkEvery jobs, a call is too large for one write.
	bulkEvery, bulkSize = 20_000, 2_500
	// Producers wait while more than this many seconds' worth of jobs are unfinished.
	longestBacklog = 15
	failurePause   = 100 * time.Millisecond
)

// producer enqueues jobs, and keeps each call and its answer in the ledger.
type producer struct {
	nodeConfig
	client  *errand.Client
	ledger  *ledger
	release atomic.Int64 // This is the newest release, which servers may not have yet.
	serials atomic.Int64
}

func (p *producer) random(stream int) *rand.Rand {
	return rand.New(rand.NewPCG(p.Seed, uint64(p.Number<<8|stream)))
}

// produce enqueues the mix at its share of the rate, and makes up for time lost to faults.
func (p *producer) produce(ctx context.Context) {
	began := time.Now()
	var sent, bulks atomic.Int64
	var swamped atomic.Bool
	var all sync.WaitGroup
	all.Go(func() {
		for more := true; more; more = wake.Sleep(ctx, time.Second) {
			asking, cancel := context.WithTimeout(ctx, p.Lease)
			n, err := unfinished(asking, p.client)
			cancel()
			if err == nil {
				swamped.Store(n > longestBacklog*p.Rate)
			}
		}
	})
	for stream := range callers {
		all.Go(func() {
			for random := p.random(stream); ; {
				for swamped.Load() && ctx.Err() == nil {
					wake.Sleep(ctx, failurePause)
				}
				jobs := p.draw(random)
				if n := bulks.Load(); sent.Load() > n*bulkEvery+bulkEvery/4 && bulks.CompareAndSwap(n, n+1) {
					jobs = make([]plan, bulkSize)
				}
				before := sent.Add(int64(len(jobs))) - int64(len(jobs))
				if !wake.Sleep(ctx, time.Until(began.Add(time.Duration(before*producers)*time.Second/time.Duration(p.Rate)))) {
					return
				}
				if p.enqueue(jobs...) != acknowledged {
					sent.Add(-int64(len(jobs)))
					wake.Sleep(ctx, failurePause)
				}
			}
		})
	}
	// Calls that follow each other define the order that their jobs must keep.
	p.trickle(ctx, time.Second/3, func(random *rand.Rand) plan {
		return plan{Class: ordered, Key: p.Number, Fails: random.IntN(5) / 4, Takes: upTo(random, 20*time.Millisecond)}
	})
	all.Wait()
}

func unfinished(ctx context.Context, client *errand.Client) (int, error) {
	counts, err := client.Counts(ctx)
	return counts.Total(slices.DeleteFunc(errand.States(), errand.State.Final)...), err
}

// trickle enqueues one job at a time.
func (p *producer) trickle(ctx context.Context, every time.Duration, next func(*rand.Rand) plan) {
	for random := p.random(callers); wake.Sleep(ctx, every); {
		p.enqueue(next(random))
	}
}

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}

// draw returns the jobs of one call.
func (p *producer) draw(random *rand.Rand) []plan {
	brief, long := upTo(random, 80*time.Millisecond), upTo(random, p.Lease*3/2)
	mix := []struct {
		weight, jobs int
		plan
	}{
		{90, 20, plan{}},
		{40, 1, plan{Takes: brief}},
		{6, 1, plan{Takes: long}},
		{30, 8, plan{Class: delayed, Delay: upTo(random, p.Lease)}},
		{25, 4, plan{Class: failing, Fails: 1 + random.IntN(7)/3}},
		{12, 5, plan{Class: limited, Key: 1 + random.IntN(3), Takes: brief}},
		{1, 1, plan{Class: limited, Takes: long}},
		{1, rateStarts + 2, plan{Class: rated}},
		{25, 1, plan{Class: unique, Key: random.IntN(4), Takes: 4 * brief}},
		{15, 1, plan{Class: idempotent}},
		{10, 3, plan{Class: atMostOnce, Takes: 4 * brief}},
		{2, 2, plan{Class: sole, Key: random.IntN(12), Takes: long}},
		{15, 10, plan{Class: member, Takes: brief}},
		{10, 5, plan{Class: newKind, Key: int(p.release.Load())}},
	}
	total := 0
	for _, m := range mix {
		total += m.weight
	}
	i := 0
	for n := random.IntN(total); n >= mix[i].weight; i++ {
		n -= mix[i].weight
	}
	jobs := slices.Repeat([]plan{mix[i].plan}, mix[i].jobs)
	if jobs[0].Class == member {
		jobs[0].Class = batch
		jobs[1].Fails = random.IntN(maxAttempts + 1)
	}
	return jobs
}

// enqueue numbers jobs and makes one call of them. If the first is a batch, the
// others are its members, in chains of three.
func (p *producer) enqueue(jobs ...plan) (result callResult) {
	first := serial(p.Number)<<serialBits + serial(p.serials.Add(int64(len(jobs)))) - serial(len(jobs)) + 1
	for i := range jobs {
		jobs[i].Serial = first + serial(i)
		if jobs[i].Class == member && i%3 != 1 {
			jobs[i].After = jobs[i].Serial - 1
		}
	}
	p.ledger.add(entry{Offer: &offer{jobs}})
	for range jobs[0].tries() {
		result = p.call(jobs)
	}
	return result
}

func (p *producer) call(jobs []plan) callResult {
	ctx, cancel := context.WithTimeout(context.Background(), p.Lease)
	defer cancel()
	a := answer{First: jobs[0].Serial, Result: acknowledged}
	var err error
	switch jobs[0].Class {
	case batch:
		a.IDs, err = p.callBatch(ctx, jobs)
	case unique:
		a.IDs = make([]errand.ID, 1)
		a.IDs[0], err = p.client.Enqueue(ctx, jobs[0].request().With(errand.ReportDuplicate(&a.Duplicate)))
	default:
		requests := make([]errand.Request, len(jobs))
		for i, job := range jobs {
			requests[i] = job.request()
		}
		a.IDs, err = p.client.EnqueueMany(ctx, requests)
	}
	if errors.Is(err, store.ErrUnknown) {
		a = answer{First: a.First, Result: unanswered}
	} else if err != nil {
		a = answer{First: a.First, Result: refused}
	}
	p.ledger.add(entry{Answer: &a})
	return a.Result
}

func (p *producer) callBatch(ctx context.Context, jobs []plan) (ids []errand.ID, err error) {
	b := errand.NewBatch("batch", jobs[0].Serial.header())
	ids = make([]errand.ID, len(jobs))
	for i := 1; i < len(jobs); i++ {
		request := jobs[i].request()
		if jobs[i].After != 0 {
			request = request.With(errand.After(ids[jobs[i].After-jobs[0].Serial]))
		}
		ids[i] = b.Add(request)
	}
	ids[0], err = p.client.EnqueueBatch(ctx, b)
	return ids, err
}
