package errand_test

import (
	"slices"
	"testing"
	"time"

	"github.com/errand/errand"
)

func TestEndedJobsGoAfterADayOrTheirKeep(t *testing.T) {
	tellStory(t, func(s *story) {
		done, failed := s.add("done"), s.add("fail", errand.Keep(time.Hour))
		brief, long := s.add("brief", errand.Keep(time.Hour)), s.add("long", errand.Keep(100*time.Hour))
		skipped, cancelled := s.add("skipped", errand.AfterFailure(done)), s.add("cancelled")
		waiting := s.add("waiting", errand.Delay(10_000*time.Hour))
		s.check(s.Cancel(s.ctx, cancelled))
		s.works("done", "fail", "brief", "long")

		s.jump(23 * time.Hour)
		s.works()
		s.gone(brief)
		s.same("jobs within a day", s.total(), 6)
		s.jump(2 * time.Hour)
		s.works()
		s.gone(done, skipped, cancelled)
		s.is(long, errand.Succeeded)
		s.jump(1000 * time.Hour)
		s.works()
		s.gone(long)
		s.is(failed, errand.Failed)
		s.is(waiting, errand.Scheduled)
		s.same("records left", s.records("job/"), 0)
	})
}

func TestRetentionByCountKeepsTheNewestAndTheLastMinute(t *testing.T) {
	tellStory(t, func(s *story) {
		few := errand.ServerConfig{Retention: errand.Retention{Count: 2}}
		for _, name := range []string{"a", "fail", "b", "c", "d"} {
			s.add(name)
		}
		s.works("a", "fail", "b", "c", "d")
		s.jump(-time.Hour) // however slow the test is, they are not a minute old
		s.workWith(few)
		s.same("jobs", s.total(), 5)
		s.jump(2 * time.Hour)
		s.workWith(few)
		s.same("jobs", s.names(errand.Filter{}), []string{"d", "c", "fail"})
	})
}

func TestRunningServersSweepAndKeepStatistics(t *testing.T) {
	tellInBubble(t, func(s *story) {
		start := time.Now()
		s.addAll(append(slices.Repeat([]errand.Request{chore.With("done")}, 20), chore.With("fail")))
		for range 2 {
			s.serve(errand.ServerConfig{Retention: errand.Retention{Count: 15}})
		}
		time.Sleep(59 * time.Second)
		s.same("within a minute", s.total(errand.Succeeded), 20)
		time.Sleep(7 * time.Second)
		s.same("after it", s.total(errand.Succeeded), 15)
		samples, err := s.Throughput(s.ctx, time.Time{})
		s.check(err)
		s.same("throughput", samples, []errand.ThroughputSample{{Minute: start, Succeeded: 20, Failed: 1}})
	})
}

func TestWhatAJobMayStillNeedIsKept(t *testing.T) {
	tellStory(t, func(s *story) {
		parent, failed := s.add("parent", errand.Keep(time.Hour)), s.add("fail")
		child := s.add("child", errand.After(parent), errand.Delay(1000*time.Hour))
		ofFailed := s.add("of a failed child")
		s.add("fail too", errand.After(ofFailed))
		skipped := s.add("skipped", errand.After(failed))
		s.add("skipped in turn", errand.After(skipped))
		s.workWith(errand.ServerConfig{})
		for range 3 {
			s.jump(100 * time.Hour)
			s.works()
			s.same("jobs", s.total(), 7)
		}
		s.check(s.Cancel(s.ctx, child))
		_, err := s.DeleteWhere(s.ctx, errand.Filter{States: []errand.State{errand.Failed}})
		s.check(err)
		for range 2 {
			s.jump(100 * time.Hour)
			s.works()
		}
		s.same("jobs and records left", s.total()+s.records("job/"), 0)
	})
}

func TestTheLastRunsAreKeptWhateverTheirAge(t *testing.T) {
	tellStory(t, func(s *story) {
		start := s.clock().Add(time.Hour)
		s.check(s.SetSchedule(s.ctx, errand.Schedule{
			Name: "n", Spec: "@every 1s", Start: start, End: start.Add(54 * time.Second),
			Missed: 100, Overlap: errand.OverlapAllow, Request: chore.With("tick"),
		}))
		script := errand.Define[string]("chore", errand.KeepLast(2))
		s.addAll([]errand.Request{script.With("a"), script.With("b"), script.With("c")})
		s.jump(2 * time.Hour)
		s.same("runs", len(s.workWith(errand.ServerConfig{})), 58)
		s.jump(1000 * time.Hour)
		s.works()
		runs := s.find(errand.Filter{Schedule: "n"})
		s.same("runs kept, and the oldest", []any{len(runs), runs[len(runs)-1].Tick}, []any{50, start.Add(5 * time.Second)})

		s.check(s.DeleteSchedule(s.ctx, "n"))
		s.jump(25 * time.Hour)
		s.works()
		s.same("jobs left", slices.Sorted(slices.Values(s.names(errand.Filter{}))), []string{"b", "c"})
	})
}
