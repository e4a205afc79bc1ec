package errand_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

func TestABadRequestIsRefusedAndNothingIsStored(t *testing.T) {
	long := strings.Repeat("n", 201)
	var tags []string
	for i := range 101 {
		tags = append(tags, fmt.Sprint(i))
	}
	parents := make([]errand.ID, 10_001)
	for i := range parents {
		parents[i] = errand.ID{1, byte(i), byte(i >> 8)}
	}
	bad := map[string]errand.Request{
		"the request is empty":        {},
		"unsupported value: NaN":      errand.Define[float64]("f").With(math.NaN()),
		"unsupported type: chan":      errand.Define[chan int]("c").With(nil),
		"not UTF-8":                   chore.With("\xff"),
		"the limit is 1 MiB":          chore.With(strings.Repeat("x", 1<<20-1)),
		"Queue: the name has 201":     chore.With("", errand.Queue(long)),
		"stands for all queues":       chore.With("", errand.Queue("*")),
		"Tags: a tag is empty":        chore.With("", errand.Tags("")),
		"101 tags":                    chore.With("", errand.Tags(tags...)),
		"the limit is 64 KiB":         chore.With("", errand.Header("h", strings.Repeat("x", 64<<10))),
		"IdempotencyKey: the key has": chore.With("", errand.IdempotencyKey(long)),
		"the year 2200":               chore.With("", errand.At(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))),
		"Delay: d is":                 chore.With("", errand.Delay(math.MaxInt64)),
		"Timeout: d is -1s":           chore.With("", errand.Timeout(-time.Second)),
		"Backoff: most is":            chore.With("", errand.Backoff(time.Hour, time.Second)),
		"Keep: d is 0s":               chore.With("", errand.Keep(0)),
		"give it to Define":           chore.With("", errand.Alias("old")),
		"a parent's ID is zero":       chore.With("", errand.After(errand.ID{})),
		"under two conditions":        chore.With("", errand.After(parents[0]), errand.AfterEnd(parents[0])),
		"the limit is 10,000":         chore.With("", errand.After(parents...)),
	}
	tellStory(t, func(s *story) {
		for want, request := range bad {
			_, err := s.EnqueueMany(s.ctx, []errand.Request{chore.With("fine"), request})
			s.refuses(err, errand.ErrInvalid, want, "request 2 of 2")
		}
		_, err := s.EnqueueMany(s.ctx, []errand.Request{chore.With("fine"), chore.With("", errand.After(parents[0]))})
		s.refuses(err, errand.ErrNotFound, "no parent job "+parents[0].String())
		_, err = s.In(store.CallerTx{Handle: "of another store"}).Enqueue(s.ctx, chore.With(""))
		s.refuses(err, errand.ErrInvalid, "transaction")
		over, cancel := context.WithCancel(s.ctx)
		cancel()
		_, err = s.Enqueue(over, chore.With(""))
		s.refuses(err, context.Canceled)
		s.same("the IDs of no requests", len(s.addAll(nil)), 0)
		s.same("jobs stored", s.total(), 0)
	})
}

func TestOverAMillionJobsInOneCallAreRefused(t *testing.T) {
	s := newStory(newRig(t, "memory:"))
	_, err := s.EnqueueMany(s.ctx, make([]errand.Request, 1_000_001))
	s.refuses(err, errand.ErrInvalid, "the limit is 1,000,000")
}

func TestDelayedJobsGoByTheStoresClock(t *testing.T) {
	tellStory(t, func(s *story) {
		s.jump(1000 * time.Hour)
		at := s.clock().Add(time.Hour)
		late, timed := s.add("late", errand.Delay(3*time.Hour)), s.add("timed", errand.At(at))
		s.add("sooner", errand.Delay(2*time.Hour))
		s.add("past", errand.At(time.Now().Add(time.Hour)))
		s.add("negative", errand.Delay(-time.Hour))
		s.works("past", "negative")
		job := s.is(timed, errand.Scheduled)
		s.same("RunAt", job.RunAt, at)
		s.says(job.WaitingFor, at.Format(time.RFC3339))
		s.jump(4 * time.Hour)
		s.works("timed", "sooner", "late")
		s.same("history", s.path(late), []errand.State{errand.Scheduled, errand.Enqueued, errand.Running, errand.Succeeded})
	})
}

func TestDelaysAndTicksStartOnTime(t *testing.T) {
	tellInBubble(t, func(s *story) {
		timed, start := errand.Define[string]("timed"), time.Now()
		storyHandles(s, timed, func(_ context.Context, name string) error {
			s.note(name, time.Since(start))
			return nil
		})
		s.serve(errand.ServerConfig{Schedules: []errand.Schedule{{Name: "n", Spec: "@every 1s", Request: timed.With("tick")}}})
		s.enqueue(timed.With("delay", errand.Delay(1234*time.Millisecond)))
		s.enqueue(timed.With("at", errand.At(start.Add(77*time.Millisecond))))
		time.Sleep(2500 * time.Millisecond)
		s.same("starts", s.noted(), []string{"at 77ms", "tick 1s", "delay 1.234s", "tick 2s"})
	})
}

func TestAnIdempotencyKeyStoresOneJob(t *testing.T) {
	tellStory(t, func(s *story) {
		key := errand.IdempotencyKey("order/1\x00\xff")
		ids := make([]errand.ID, 8)
		var fresh atomic.Int32
		var calls sync.WaitGroup
		for i := range ids {
			calls.Go(func() {
				var duplicate bool
				var err error
				if ids[i], err = errand.NewClient(s.base).Enqueue(s.ctx, chore.With("once", key, errand.ReportDuplicate(&duplicate))); err != nil {
					s.t.Error(err)
				} else if !duplicate {
					fresh.Add(1)
				}
			})
		}
		calls.Wait()
		first := ids[0]
		s.same("IDs and originals", []int{len(slices.Compact(ids)), int(fresh.Load())}, []int{1, 1})
		s.same("another kind's key is the same", s.enqueue(errand.Define[int]("other").With(1, key)) == first, false)
		pair := s.addAll(slices.Repeat([]errand.Request{chore.With("slow", errand.IdempotencyKey("slow"), errand.Delay(100*time.Hour))}, 2))
		s.same("twice in one call", pair[1], pair[0])
		s.works("once")

		s.jump(23 * time.Hour)
		s.workWith(errand.ServerConfig{Retention: errand.Retention{Age: time.Hour}})
		s.gone(first)
		s.same("the ID after its job expired", s.add("again", key), first)
		s.jump(2 * time.Hour)
		s.works()
		second := s.add("next day", key)
		s.same("the ID of an unfinished job", s.add("slow", errand.IdempotencyKey("slow")), pair[0])
		s.check(s.Delete(s.ctx, second))
		s.add("after a delete", key)
		s.works("after a delete")
	})
}

func TestMiddlewareWrapsEnqueueAndRun(t *testing.T) {
	tellStory(t, func(s *story) {
		errVeto := errors.New("veto")
		stamp := func(name string) errand.EnqueueMiddleware {
			return func(next errand.EnqueueFunc) errand.EnqueueFunc {
				return func(ctx context.Context, requests []errand.Request) ([]errand.ID, error) {
					r := requests[0]
					s.note(name, r.Kind(), string(r.Args()))
					if string(r.Args()) == `"veto"` {
						return nil, errVeto
					}
					return next(ctx, []errand.Request{r.With(errand.Header("by", name)).WithArgs(fmt.Appendf(nil, "[%s]", r.Args()))})
				}
			}
		}
		client := errand.NewClient(s.base, stamp("outer"), stamp("inner"))
		id, err := client.ActingAs("ann").Enqueue(s.ctx, chore.With("flaky"))
		s.check(err)
		_, err = client.Enqueue(s.ctx, chore.With("veto"))
		s.refuses(err, errVeto)
		s.same("enqueue middleware", s.noted(), []string{`outer chore "flaky"`, `inner chore ["flaky"]`, `outer chore "veto"`})

		unwrap := func(name string) errand.Middleware {
			return func(next errand.Handler) errand.Handler {
				return func(ctx context.Context, a errand.Attempt) error {
					s.note(name, a.Headers["by"], a.ID == id)
					a.Args = a.Args[1 : len(a.Args)-1]
					return errand.Permanent(fmt.Errorf("%s: %w", name, next(ctx, a)))
				}
			}
		}
		ran := s.workWith(errand.ServerConfig{Middleware: []errand.Middleware{unwrap("outer"), unwrap("inner")}})
		s.same("run middleware", ran, []string{"outer inner true", "inner inner true", "flaky"})
		s.same("the error", s.is(id, errand.Failed).Error, "outer: inner: flaky slipped")
	})
}

// dyingStore takes a number of commits and then none, as if its process had died.
type dyingStore struct {
	store.Store
	left *atomic.Int32
}

func (s dyingStore) Commit(ctx context.Context, c store.Change) error {
	if s.left.Add(-1) < 0 {
		return errors.New("the process is dead")
	}
	return s.Store.Commit(ctx, c)
}

func TestALargeCallIsAllOrNoneWhereverItsCallerDies(t *testing.T) {
	// Two writes' worth, by size.
	requests := slices.Repeat([]errand.Request{errand.Define[string]("bulk").With(strings.Repeat("x", 1<<19))}, 8)
	tellStory(t, func(s *story) {
		var stored []bool
		for commits, survived := int32(0), false; !survived; commits++ {
			left := new(atomic.Int32)
			left.Store(commits)
			ids, err := errand.NewClient(dyingStore{s.Store(), left}).EnqueueMany(s.ctx, requests)
			survived = left.Load() >= 0
			if err != nil {
				s.same("jobs to be seen after a failed call", s.total(), 0)
			}
			s.jump(time.Hour)
			s.works()
			s.same("records left of the call", s.records("stage"), 0)
			s.same("jobs stored", s.total(errand.Enqueued), len(ids))
			stored = append(stored, err == nil)
			if err == nil {
				s.same("the last job's arguments", len(s.job(ids[7]).Args), 1<<19+2)
				n, err := s.DeleteWhere(s.ctx, errand.Filter{IDs: ids})
				s.check(err)
				s.same("jobs with the IDs returned", n, len(requests))
			}
		}
		s.same("stored, by the commits before its death", stored, []bool{false, false, true, true})
	})
}

func TestACallOfThousandsKeepsItsOrder(t *testing.T) {
	tellStory(t, func(s *story) {
		requests := make([]errand.Request, 2100)
		for i := range requests {
			requests[i] = chore.With(fmt.Sprint(i))
		}
		_, err := s.EnqueueMany(s.ctx, append(requests, chore.With("orphan", errand.After(errand.ID{1}))))
		s.refuses(err, errand.ErrNotFound, "no parent")
		s.same("jobs after a refusal", s.total(), 0)
		ids := s.addAll(requests)
		s.same("jobs", s.total(errand.Enqueued), len(requests))
		for i, job := range s.find(errand.Filter{IDs: ids, Limit: 1500}) {
			if job.ID != ids[i] || string(job.Args) != fmt.Sprintf(`"%d"`, i) {
				s.t.Fatalf("job %d is %s with %s", i, job.ID, job.Args)
			}
		}
		n, err := s.CancelWhere(s.ctx, errand.Filter{Kinds: []string{"chore"}})
		s.check(err)
		s.same("cancelled", []int{n, s.total(errand.Cancelled)}, []int{2100, 2100})
	})
}
