package errand_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
)

func (s *story) fill(n int, queues ...string) {
	s.t.Helper()
	for _, queue := range queues {
		s.addAll(slices.Repeat([]errand.Request{chore.With(queue, errand.Queue(queue))}, n))
	}
}

func TestPriorityThenAgeOrdersAQueueAcrossKinds(t *testing.T) {
	tellStory(t, func(s *story) {
		other := errand.Define[string]("other")
		storyHandles(s, other, func(_ context.Context, name string) error {
			s.note(name)
			return nil
		})
		s.add("low", errand.Priority(-1<<31+1))
		s.enqueue(other.With("first"))
		s.add("second")
		s.add("high", errand.Priority(5))
		s.enqueue(other.With("top", errand.Priority(1<<31-1)))
		s.works("top", "high", "first", "second", "low")
	})
}

func TestQueuesShareByWeight(t *testing.T) {
	tellStory(t, func(s *story) {
		s.fill(16, "a", "b", "c")
		ran := s.workWith(errand.ServerConfig{Workers: 1, Queues: []errand.QueueConfig{{Name: "a", Weight: 3}, {Name: "*"}}})
		first := strings.Join(ran[:20], "")
		s.same("starts", []int{strings.Count(first, "a"), strings.Count(first, "b"), strings.Count(first, "c"), len(ran)}, []int{12, 4, 4, 48})
	})
}

func TestEveryQueueIsServedFairlyByDefault(t *testing.T) {
	tellStory(t, func(s *story) {
		queues := strings.Split("abcdefghijkl", "")
		s.fill(2, queues...)
		ran := s.workWith(errand.ServerConfig{Workers: 1})
		s.same("the first round", slices.Sorted(slices.Values(ran[:len(queues)])), queues)
	})
}

func TestStrictQueuesGoInOrder(t *testing.T) {
	tellStory(t, func(s *story) {
		s.fill(3, "a", "b", "c", "x")
		ran := s.workWith(errand.ServerConfig{Workers: 1, StrictQueues: true, Queues: []errand.QueueConfig{{Name: "c"}, {Name: "a", Weight: 9}, {Name: "b"}}})
		s.same("starts", strings.Join(ran, ""), "cccaaabbb")
	})
}

func TestACappedQueueLeavesWorkersToOthers(t *testing.T) {
	tellStory(t, func(s *story) {
		ids := s.addAll(slices.Repeat([]errand.Request{chore.With("hang", errand.Queue("slow"))}, 4))
		s.serve(errand.ServerConfig{StopGrace: time.Millisecond, StrictQueues: true, Queues: []errand.QueueConfig{{Name: "slow", Max: 2}, {Name: "*"}}})
		s.reaches(ids[1], errand.Running)
		s.ends(s.add("quick"), errand.Succeeded)
		s.same("running", s.total(errand.Running), 2)
		s.says(s.is(ids[3], errand.Enqueued).WaitingFor, "a free worker")
		s.check(s.Cancel(s.ctx, ids[0]))
		s.reaches(ids[2], errand.Running)
		s.is(ids[3], errand.Enqueued)
	})
}

func TestAPausedQueueStartsNothing(t *testing.T) {
	tellStory(t, func(s *story) {
		s.check(s.ActingAs("ann").PauseQueue(s.ctx, "mail"))
		s.check(s.PauseQueue(s.ctx, "mail"))
		s.refuses(s.PauseQueue(s.ctx, ""), errand.ErrInvalid, "empty")
		id := s.add("held", errand.Queue("mail"))
		s.add("free")
		s.works("free")

		s.serve(errand.ServerConfig{})
		s.ends(s.add("free"), errand.Succeeded)
		job := s.is(id, errand.Enqueued)
		s.says(job.WaitingFor, "to be resumed")
		listed, err := s.Find(s.ctx, errand.Filter{IDs: []errand.ID{job.ID}})
		s.check(err)
		s.same("what a listing says it waits for", listed.Jobs[0].WaitingFor, job.WaitingFor)
		queues, err := s.Queues(s.ctx)
		s.check(err)
		for i := range queues {
			queues[i].Version = "" // its text means nothing
		}
		s.same("queues", queues, []errand.QueueInfo{
			{Name: "default", Counts: errand.Counts{{Queue: "default", Kind: "chore", State: errand.Succeeded, N: 2}}},
			{
				Name: "mail", Counts: errand.Counts{{Queue: "mail", Kind: "chore", State: errand.Enqueued, N: 1}},
				Oldest: job.Changed, Paused: true, PausedAt: queues[1].PausedAt, PausedBy: "ann",
			},
		})
		s.check(s.elsewhere().ResumeQueue(s.ctx, "mail"))
		s.ends(id, errand.Succeeded)
	})
}

func TestAPauseReachesABusyServer(t *testing.T) {
	tellInBubble(t, func(s *story) {
		slow := errand.Define[int]("slow")
		storyHandles(s, slow, func(context.Context, int) error {
			time.Sleep(time.Second)
			return nil
		})
		s.addAll(slices.Repeat([]errand.Request{slow.With(0)}, 5))
		s.serve(errand.ServerConfig{Workers: 1})
		time.Sleep(1700 * time.Millisecond)
		s.check(s.elsewhere().PauseQueue(s.ctx, "default"))
		time.Sleep(5 * time.Second)
		s.same("succeeded and waiting", []int{s.total(errand.Succeeded), s.total(errand.Enqueued)}, []int{2, 3})
	})
}
