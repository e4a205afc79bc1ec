package systemtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/store"
)

func TestDelayedJobsGoByTheStoresClock(t *testing.T) {
	tellStory(t, func(s *story) {
		s.Jump(1000 * time.Hour)
		at := s.clock().Add(time.Hour)
		late, timed := s.Add("late", errand.Delay(3*time.Hour)), s.Add("timed", errand.At(at))
		s.Add("sooner", errand.Delay(2*time.Hour))
		s.Add("past", errand.At(time.Now().Add(time.Hour)))
		s.Add("negative", errand.Delay(-time.Hour))
		s.Works("past", "negative")
		job := s.Is(timed, errand.Scheduled)
		s.Same("RunAt", job.RunAt, at)
		s.Says(job.WaitingFor, at.Format(time.RFC3339))
		s.Jump(4 * time.Hour)
		s.Works("timed", "sooner", "late")
		s.Same("history", s.path(late), []errand.State{errand.Scheduled, errand.Enqueued, errand.Running, errand.Succeeded})
	})
}

func TestDelaysAndTicksStartOnTime(t *testing.T) {
	tellInBubble(t, func(s *story) {
		timed, start := errand.Define[string]("timed"), time.Now()
		testrig.Handle(s.Rig, timed, func(_ context.Context, name string) error {
			s.Note(name, time.Since(start))
			return nil
		})
		s.Serve(errand.ServerConfig{Schedules: []errand.Schedule{{Name: "n", Spec: "@every 1s", Request: timed.With("tick")}}})
		s.MustEnqueue(timed.With("delay", errand.Delay(1234*time.Millisecond)))
		s.MustEnqueue(timed.With("at", errand.At(start.Add(77*time.Millisecond))))
		time.Sleep(2500 * time.Millisecond)
		s.Same("starts", s.Noted(), []string{"at 77ms", "tick 1s", "delay 1.234s", "tick 2s"})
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
				if ids[i], err = errand.NewClient(s.Base).Enqueue(s.Ctx, chore.With("once", key, errand.ReportDuplicate(&duplicate))); err != nil {
					s.T.Error(err)
				} else if !duplicate {
					fresh.Add(1)
				}
			})
		}
		calls.Wait()
		first := ids[0]
		s.Same("IDs and originals", []int{len(slices.Compact(ids)), int(fresh.Load())}, []int{1, 1})
		s.Same("another kind's key is the same", s.MustEnqueue(errand.Define[int]("other").With(1, key)) == first, false)
		pair := s.AddAll(slices.Repeat([]errand.Request{chore.With("slow", errand.IdempotencyKey("slow"), errand.Delay(100*time.Hour))}, 2))
		s.Same("twice in one call", pair[1], pair[0])
		s.Works("once")

		s.Jump(23 * time.Hour)
		s.WorkWith(errand.ServerConfig{Retention: errand.Retention{Age: time.Hour}})
		s.gone(first)
		s.Same("the ID after its job expired", s.Add("again", key), first)
		s.Jump(2 * time.Hour)
		s.Works()
		second := s.Add("next day", key)
		s.Same("the ID of an unfinished job", s.Add("slow", errand.IdempotencyKey("slow")), pair[0])
		s.Check(s.Delete(s.Ctx, second))
		s.Add("after a delete", key)
		s.Works("after a delete")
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
			ids, err := errand.NewClient(dyingStore{s.Store(), left}).EnqueueMany(s.Ctx, requests)
			survived = left.Load() >= 0
			if err != nil {
				s.Same("jobs to be seen after a failed call", s.Total(), 0)
			}
			s.Jump(time.Hour)
			s.Works()
			s.Same("records left of the call", s.Records("stage"), 0)
			s.Same("jobs stored", s.Total(errand.Enqueued), len(ids))
			stored = append(stored, err == nil)
			if err == nil {
				s.Same("the last job's arguments", len(s.MustJob(ids[7]).Args), 1<<19+2)
				n, err := s.DeleteWhere(s.Ctx, errand.Filter{IDs: ids})
				s.Check(err)
				s.Same("jobs with the IDs returned", n, len(requests))
			}
		}
		s.Same("stored, by the commits before its death", stored, []bool{false, false, true, true})
	})
}

func TestACallOfThousandsKeepsItsOrder(t *testing.T) {
	tellStory(t, func(s *story) {
		requests := make([]errand.Request, 2100)
		for i := range requests {
			requests[i] = chore.With(fmt.Sprint(i))
		}
		_, err := s.EnqueueMany(s.Ctx, append(requests, chore.With("orphan", errand.After(errand.ID{1}))))
		s.Refuses(err, errand.ErrNotFound, "no parent")
		s.Same("jobs after a refusal", s.Total(), 0)
		ids := s.AddAll(requests)
		s.Same("jobs", s.Total(errand.Enqueued), len(requests))
		for i, job := range s.FindAll(errand.Filter{IDs: ids, Limit: 1500}) {
			if job.ID != ids[i] || string(job.Args) != fmt.Sprintf(`"%d"`, i) {
				s.T.Fatalf("job %d is %s with %s", i, job.ID, job.Args)
			}
		}
		n, err := s.CancelWhere(s.Ctx, errand.Filter{Kinds: []string{"chore"}})
		s.Check(err)
		s.Same("cancelled", []int{n, s.Total(errand.Cancelled)}, []int{2100, 2100})
	})
}
