package systemtest

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

func (s *story) fill(n int, queues ...string) {
	s.T.Helper()
	for _, queue := range queues {
		s.AddAll(slices.Repeat([]errand.Request{chore.With(queue, errand.Queue(queue))}, n))
	}
}

func TestPriorityThenAgeOrdersAQueueAcrossKinds(t *testing.T) {
	tellStory(t, func(s *story) {
		other := errand.Define[string]("other")
		testrig.Handle(s.Rig, other, func(_ context.Context, name string) error {
			s.Note(name)
			return nil
		})
		s.Add("low", errand.Priority(-1<<31+1))
		s.MustEnqueue(other.With("first"))
		s.Add("second")
		s.Add("high", errand.Priority(5))
		s.MustEnqueue(other.With("top", errand.Priority(1<<31-1)))
		s.Works("top", "high", "first", "second", "low")
	})
}

func TestQueuesShareByWeight(t *testing.T) {
	tellStory(t, func(s *story) {
		s.fill(16, "a", "b", "c")
		ran := s.WorkWith(errand.ServerConfig{Workers: 1, Queues: []errand.QueueConfig{{Name: "a", Weight: 3}, {Name: "*"}}})
		first := strings.Join(ran[:20], "")
		s.Same("starts", []int{strings.Count(first, "a"), strings.Count(first, "b"), strings.Count(first, "c"), len(ran)}, []int{12, 4, 4, 48})
	})
}

func TestEveryQueueIsServedFairlyByDefault(t *testing.T) {
	tellStory(t, func(s *story) {
		queues := strings.Split("abcdefghijkl", "")
		s.fill(2, queues...)
		ran := s.WorkWith(errand.ServerConfig{Workers: 1})
		s.Same("the first round", slices.Sorted(slices.Values(ran[:len(queues)])), queues)
	})
}

func TestStrictQueuesGoInOrder(t *testing.T) {
	tellStory(t, func(s *story) {
		s.fill(3, "a", "b", "c", "x")
		ran := s.WorkWith(errand.ServerConfig{Workers: 1, StrictQueues: true, Queues: []errand.QueueConfig{{Name: "c"}, {Name: "a", Weight: 9}, {Name: "b"}}})
		s.Same("starts", strings.Join(ran, ""), "cccaaabbb")
	})
}

func TestACappedQueueLeavesWorkersToOthers(t *testing.T) {
	tellStory(t, func(s *story) {
		ids := s.AddAll(slices.Repeat([]errand.Request{chore.With("hang", errand.Queue("slow"))}, 4))
		s.Serve(errand.ServerConfig{StopGrace: time.Millisecond, StrictQueues: true, Queues: []errand.QueueConfig{{Name: "slow", Max: 2}, {Name: "*"}}})
		s.reaches(ids[1], errand.Running)
		s.Ends(s.Add("quick"), errand.Succeeded)
		s.Same("running", s.Total(errand.Running), 2)
		s.Says(s.Is(ids[3], errand.Enqueued).WaitingFor, "a free worker")
		s.Check(s.Cancel(s.Ctx, ids[0]))
		s.reaches(ids[2], errand.Running)
		s.Is(ids[3], errand.Enqueued)
	})
}

func TestAPausedQueueStartsNothing(t *testing.T) {
	tellStory(t, func(s *story) {
		s.Check(s.ActingAs("ann").PauseQueue(s.Ctx, "mail"))
		s.Check(s.PauseQueue(s.Ctx, "mail"))
		s.Refuses(s.PauseQueue(s.Ctx, ""), errand.ErrInvalid, "empty")
		id := s.Add("held", errand.Queue("mail"))
		s.Add("free")
		s.Works("free")

		s.Serve(errand.ServerConfig{})
		s.Ends(s.Add("free"), errand.Succeeded)
		job := s.Is(id, errand.Enqueued)
		s.Says(job.WaitingFor, "to be resumed")
		listed, err := s.Find(s.Ctx, errand.Filter{IDs: []errand.ID{job.ID}})
		s.Check(err)
		s.Same("what a listing says it waits for", listed.Jobs[0].WaitingFor, job.WaitingFor)
		queues, err := s.Queues(s.Ctx)
		s.Check(err)
		for i := range queues {
			queues[i].Version = "" // its text means nothing
		}
		s.Same("queues", queues, []errand.QueueInfo{
			{Name: "default", Counts: errand.Counts{{Queue: "default", Kind: "chore", State: errand.Succeeded, N: 2}}},
			{
				Name: "mail", Counts: errand.Counts{{Queue: "mail", Kind: "chore", State: errand.Enqueued, N: 1}},
				Oldest: job.Changed, Paused: true, PausedAt: queues[1].PausedAt, PausedBy: "ann",
			},
		})
		s.Check(s.elsewhere().ResumeQueue(s.Ctx, "mail"))
		s.Ends(id, errand.Succeeded)
	})
}

func TestAPauseReachesABusyServer(t *testing.T) {
	tellInBubble(t, func(s *story) {
		slow := errand.Define[int]("slow")
		testrig.Handle(s.Rig, slow, func(context.Context, int) error {
			time.Sleep(time.Second)
			return nil
		})
		s.AddAll(slices.Repeat([]errand.Request{slow.With(0)}, 5))
		s.Serve(errand.ServerConfig{Workers: 1})
		time.Sleep(1700 * time.Millisecond)
		s.Check(s.elsewhere().PauseQueue(s.Ctx, "default"))
		time.Sleep(5 * time.Second)
		s.Same("succeeded and waiting", []int{s.Total(errand.Succeeded), s.Total(errand.Enqueued)}, []int{2, 3})
	})
}
