package systemtest

import (
	"slices"
	"testing"
	"time"

	"github.com/errand/errand"
)

func TestEndedJobsGoAfterADayOrTheirKeep(t *testing.T) {
	tellStory(t, func(s *story) {
		done, failed := s.Add("done"), s.Add("fail", errand.Keep(time.Hour))
		brief, long := s.Add("brief", errand.Keep(time.Hour)), s.Add("long", errand.Keep(100*time.Hour))
		skipped, cancelled := s.Add("skipped", errand.AfterFailure(done)), s.Add("cancelled")
		waiting := s.Add("waiting", errand.Delay(10_000*time.Hour))
		s.Check(s.Cancel(s.Ctx, cancelled))
		s.Works("done", "fail", "brief", "long")

		s.Jump(23 * time.Hour)
		s.Works()
		s.gone(brief)
		s.Same("jobs within a day", s.Total(), 6)
		s.Jump(2 * time.Hour)
		s.Works()
		s.gone(done, skipped, cancelled)
		s.Is(long, errand.Succeeded)
		s.Jump(1000 * time.Hour)
		s.Works()
		s.gone(long)
		s.Is(failed, errand.Failed)
		s.Is(waiting, errand.Scheduled)
		s.Same("records left", s.Records("job/"), 0)
	})
}

func TestRetentionByCountKeepsTheNewestAndTheLastMinute(t *testing.T) {
	tellStory(t, func(s *story) {
		few := errand.ServerConfig{Retention: errand.Retention{Count: 2}}
		for _, name := range []string{"a", "fail", "b", "c", "d"} {
			s.Add(name)
		}
		s.Works("a", "fail", "b", "c", "d")
		s.Jump(-time.Hour) // however slow the test is, they are not a minute old
		s.WorkWith(few)
		s.Same("jobs", s.Total(), 5)
		s.Jump(2 * time.Hour)
		s.WorkWith(few)
		s.Same("jobs", s.Names(errand.Filter{}), []string{"d", "c", "fail"})
	})
}

func TestRunningServersSweepAndKeepStatistics(t *testing.T) {
	tellInBubble(t, func(s *story) {
		start := time.Now()
		s.AddAll(append(slices.Repeat([]errand.Request{chore.With("done")}, 20), chore.With("fail")))
		for range 2 {
			s.Serve(errand.ServerConfig{Retention: errand.Retention{Count: 15}})
		}
		time.Sleep(59 * time.Second)
		s.Same("within a minute", s.Total(errand.Succeeded), 20)
		time.Sleep(7 * time.Second)
		s.Same("after it", s.Total(errand.Succeeded), 15)
		samples, err := s.Throughput(s.Ctx, time.Time{})
		s.Check(err)
		s.Same("throughput", samples, []errand.ThroughputSample{{Minute: start, Succeeded: 20, Failed: 1}})
	})
}

func TestWhatAJobMayStillNeedIsKept(t *testing.T) {
	tellStory(t, func(s *story) {
		parent, failed := s.Add("parent", errand.Keep(time.Hour)), s.Add("fail")
		child := s.Add("child", errand.After(parent), errand.Delay(1000*time.Hour))
		ofFailed := s.Add("of a failed child")
		s.Add("fail too", errand.After(ofFailed))
		skipped := s.Add("skipped", errand.After(failed))
		s.Add("skipped in turn", errand.After(skipped))
		s.WorkWith(errand.ServerConfig{})
		for range 3 {
			s.Jump(100 * time.Hour)
			s.Works()
			s.Same("jobs", s.Total(), 7)
		}
		s.Check(s.Cancel(s.Ctx, child))
		_, err := s.DeleteWhere(s.Ctx, errand.Filter{States: []errand.State{errand.Failed}})
		s.Check(err)
		for range 2 {
			s.Jump(100 * time.Hour)
			s.Works()
		}
		s.Same("jobs and records left", s.Total()+s.Records("job/"), 0)
	})
}

func TestTheLastRunsAreKeptWhateverTheirAge(t *testing.T) {
	tellStory(t, func(s *story) {
		start := s.clock().Add(time.Hour)
		s.Check(s.SetSchedule(s.Ctx, errand.Schedule{
			Name: "n", Spec: "@every 1s", Start: start, End: start.Add(54 * time.Second),
			Missed: 100, Overlap: errand.OverlapAllow, Request: chore.With("tick"),
		}))
		script := errand.Define[string]("chore", errand.KeepLast(2))
		s.AddAll([]errand.Request{script.With("a"), script.With("b"), script.With("c")})
		s.Jump(2 * time.Hour)
		s.Same("runs", len(s.WorkWith(errand.ServerConfig{})), 58)
		s.Jump(1000 * time.Hour)
		s.Works()
		runs := s.FindAll(errand.Filter{Schedule: "n"})
		s.Same("runs kept, and the oldest", []any{len(runs), runs[len(runs)-1].Tick}, []any{50, start.Add(5 * time.Second)})

		s.Check(s.DeleteSchedule(s.Ctx, "n"))
		s.Jump(25 * time.Hour)
		s.Works()
		s.Same("jobs left", slices.Sorted(slices.Values(s.Names(errand.Filter{}))), []string{"b", "c"})
	})
}
