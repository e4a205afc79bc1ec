package systemtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

var tock = errand.Define[string]("tock")

// noteTicks has jobs of tock note their tick.
func (s *story) noteTicks(layout string) {
	testrig.Handle(s.Rig, tock, func(ctx context.Context, _ string) error {
		s.Note(errand.Current(ctx).Tick.Format(layout))
		return nil
	})
}

// hourly sets the schedule "n" at half past midnight. Each hour's jump then passes one tick.
func (s *story) hourly(schedule errand.Schedule) {
	s.T.Helper()
	s.jumpTo(time.Date(2030, 1, 1, 0, 30, 0, 0, time.UTC))
	schedule.Name, schedule.Spec = "n", "0 * * * *"
	s.Check(s.SetSchedule(s.Ctx, schedule))
}

// anHourLater expects these runs after an hour's jump.
func (s *story) anHourLater(want ...string) {
	s.T.Helper()
	s.Jump(time.Hour)
	s.Works(want...)
}

func (s *story) trigger() errand.ID {
	s.T.Helper()
	id, err := s.ActingAs("ann").Trigger(s.Ctx, "n")
	s.Check(err)
	return id
}

func TestAScheduleTicksInItsZoneBetweenItsBounds(t *testing.T) {
	tellStory(t, func(s *story) {
		s.noteTicks("02 15:04")
		day := func(n int) time.Time { return time.Date(2030, 1, n, 7, 0, 0, 0, time.UTC) }
		s.jumpTo(day(1).Add(-time.Hour))
		s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "0 8 * * *", Zone: "Europe/Paris", Start: day(2), End: day(3), Request: tock.With("")}))
		next := s.MustSchedule("n").Next
		s.Same("next", []any{next, next[0].Hour()}, []any{[]time.Time{day(2), day(3)}, 8})
		for i, want := range [][]string{nil, {"02 07:00"}, {"03 07:00"}, nil} {
			s.jumpTo(day(i + 1).Add(time.Hour))
			s.Works(want...)
		}
		info := s.MustSchedule("n")
		s.Same("at its end", []any{len(info.Next), info.LastTick, s.MustJob(info.LastRun).Schedule}, []any{0, day(3), "n"})

		s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "@every 7h", Start: day(4).Add(-time.Hour), Request: tock.With("")}))
		s.Same("an interval counts from its start", s.MustSchedule("n").Next[0], day(4).Add(6*time.Hour))
	})
}

func TestEachTickFiresOnceAcrossServers(t *testing.T) {
	tellStory(t, func(s *story) {
		s.noteTicks("15")
		s.hourly(errand.Schedule{Request: tock.With("")})
		for _, want := range []string{"01", "02"} {
			s.Jump(time.Hour)
			drained := make(chan error, 3)
			for range cap(drained) {
				go func() { drained <- s.Server(errand.ServerConfig{}).Drain(s.Ctx) }()
			}
			s.Check(errors.Join(<-drained, <-drained, <-drained))
			s.Same("ticks", append(s.Noted(), s.WorkWith(errand.ServerConfig{})...), []string{want})
		}
	})
}

func TestPoliciesForMissedTicks(t *testing.T) {
	tellStory(t, func(s *story) {
		s.noteTicks("15")
		for missed, want := range map[errand.Missed][]string{
			errand.MissedRunOnce: {"05"}, errand.MissedSkip: nil, 3: {"03", "04", "05"}, 1000: {"01", "02", "03", "04", "05"},
		} {
			s.hourly(errand.Schedule{Request: tock.With(""), Missed: missed})
			s.Jump(5 * time.Hour)
			s.Same("ticks", s.WorkWith(errand.ServerConfig{}), want)
			info := s.MustSchedule("n")
			s.Same("policy, next and a record of misses", []any{info.Missed, info.Next[0].Hour(), len(info.Skipped) == 1}, []any{missed, 6, missed != 1000})
			s.Check(s.DeleteSchedule(s.Ctx, "n"))
		}
	})
}

func TestABackFillStaysInTurnWhenWaitingRunsAreRemoved(t *testing.T) {
	tellStory(t, func(s *story) {
		s.hourly(errand.Schedule{Request: tock.With(""), Missed: 10})
		s.Jump(7 * time.Hour)
		s.Works() // nothing handles them yet
		runs := s.FindAll(errand.Filter{Schedule: "n"})
		slices.Reverse(runs)
		s.Check(s.Cancel(s.Ctx, runs[0].ID))
		s.Check(s.Cancel(s.Ctx, runs[3].ID))
		s.Check(s.Delete(s.Ctx, runs[4].ID))
		s.Check(s.Cancel(s.Ctx, runs[2].ID))
		s.Same("runs free to start", s.Total(errand.Enqueued), 1)
		s.noteTicks("15")
		s.Same("ticks", s.WorkWith(errand.ServerConfig{}), []string{"02", "06", "07"})
	})
}

func TestPoliciesForOverlap(t *testing.T) {
	tellStory(t, func(s *story) {
		for overlap, want := range map[errand.Overlap][]errand.State{
			errand.OverlapSkip:    {errand.Enqueued},
			errand.OverlapQueue:   {errand.Awaiting, errand.Enqueued},
			errand.OverlapReplace: {errand.Enqueued, errand.Cancelled, errand.Cancelled},
			errand.OverlapAllow:   {errand.Enqueued, errand.Enqueued, errand.Enqueued},
		} {
			s.hourly(errand.Schedule{Request: tock.With("unhandled"), Overlap: overlap})
			for range 3 {
				s.anHourLater()
			}
			var states []errand.State
			for _, run := range s.FindAll(errand.Filter{Schedule: "n"}) {
				states = append(states, run.State)
			}
			s.Same("runs, newest first", states, want)
			info := s.MustSchedule("n")
			s.Same("ticks skipped", []int{len(info.Skipped), info.SkippedInARow}, []int{3 - len(want), 3 - len(want)})
			s.Check(s.DeleteSchedule(s.Ctx, "n"))
			_, err := s.DeleteWhere(s.Ctx, errand.Filter{Schedule: "n"})
			s.Check(err)
		}
	})
}

func TestAReplacementStartsOnceTheLastRunHasEnded(t *testing.T) {
	tellStory(t, func(s *story) {
		st := newStubborn(s)
		s.hourly(errand.Schedule{Request: st.kind.With(0), Overlap: errand.OverlapReplace})
		s.Serve(errand.ServerConfig{StopGrace: time.Millisecond})
		first := s.trigger()
		receive(s, st.started)
		second, third := s.trigger(), s.trigger()
		s.Refuses(receive(s, st.causes), errand.ErrCancelled)
		s.Is(second, errand.Cancelled)
		s.Says(s.Is(third, errand.Awaiting).WaitingFor, first.String())
		st.returns <- errors.New("replaced")
		s.Same("the next to start", receive(s, st.started), third)
		st.returns <- nil
	})
}

func TestATickEndsARunThatWaitsToRetry(t *testing.T) {
	tellStory(t, func(s *story) {
		testrig.Handle(s.Rig, tock, func(ctx context.Context, _ string) error {
			s.Note(errand.Current(ctx).Tick.Format("15:04"))
			return errors.New("slipped")
		})
		s.hourly(errand.Schedule{Request: tock.With("", errand.Backoff(9*time.Hour, 9*time.Hour))})
		s.anHourLater("01:00")
		first := s.MustSchedule("n").LastRun
		s.Check(s.RunNow(s.Ctx, first))
		s.Works("01:00")
		s.anHourLater("02:00")
		s.Says(s.Is(first, errand.Failed).Error, "the next tick", "slipped")
	})
}

func TestTriggerPauseAndResume(t *testing.T) {
	tellStory(t, func(s *story) {
		s.hourly(errand.Schedule{Request: chore.With("run", errand.Queue("q"), errand.Tags("t"), errand.Header("h", "v"))})
		next := s.MustSchedule("n").Next
		first, second := s.trigger(), s.trigger()
		s.Same("a third trigger", s.trigger(), second)
		s.Same("history", s.MustJob(first).History[0].Reason, "triggered by ann")
		job := s.Is(second, errand.Awaiting)
		s.Same("the run", []any{job.Queue, job.Tags, job.Headers["h"], len(job.Parents)}, []any{"q", []string{"t"}, "v", 0})
		s.Works("run", "run")
		s.Same("next", s.MustSchedule("n").Next, next)

		s.Check(s.ActingAs("bob").PauseSchedule(s.Ctx, "n"))
		info := s.MustSchedule("n")
		s.Same("paused", []any{info.Paused, info.ChangedBy, len(info.Next)}, []any{true, "bob", 0})
		info.Spec = "15 * * * *"
		s.Check(s.SetSchedule(s.Ctx, info.Schedule))
		s.anHourLater()
		s.trigger()
		s.anHourLater("run")
		s.Check(s.ResumeSchedule(s.Ctx, "n"))
		s.Works()
		s.anHourLater("run")
	})
}

func TestSettingAScheduleAgainKeepsItsNextTick(t *testing.T) {
	tellStory(t, func(s *story) {
		schedule := errand.Schedule{Name: "n", Spec: "@every 90m", Request: chore.With("old", errand.Tags("t"), errand.Retries(1))}
		s.Check(s.ActingAs("ann").SetSchedule(s.Ctx, schedule))
		s.Jump(time.Hour)
		s.Check(s.SetSchedule(s.Ctx, schedule))
		s.Check(s.SetSchedule(s.Ctx, s.MustSchedule("n").Schedule))
		s.Same("who changed it last", s.MustSchedule("n").ChangedBy, "ann")
		schedule.Request = chore.With("new")
		s.Check(s.SetSchedule(s.Ctx, schedule))
		s.anHourLater("new")
	})
}

func TestScenarioOneCatchUpAfterTwoWeeksDown(t *testing.T) {
	t.Parallel()
	const twoWeeks = 14 * 24 * time.Hour
	t.Run("every store", func(t *testing.T) {
		tellStory(t, func(s *story) {
			for _, spec := range []string{"@every 5s", "*/5 * * * * *"} {
				// The end keeps a slow test from meeting a further tick.
				end := s.clock().Add(twoWeeks)
				s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: spec, Spec: spec, End: end, Request: chore.With(spec)}))
				s.Jump(twoWeeks + time.Hour)
				s.Works(spec)
			}
		})
	})
	t.Run("and then goes on", func(t *testing.T) {
		tellInBubble(t, func(s *story) {
			s.noteTicks("02 15:04:05")
			config := errand.ServerConfig{Schedules: []errand.Schedule{{Name: "n", Spec: "@every 5s", Missed: errand.MissedRunOnce, Request: tock.With("")}}}
			s.WorkWith(config)
			time.Sleep(twoWeeks + 2*time.Second)
			s.Serve(config)
			time.Sleep(4 * time.Second)
			s.Same("ticks", s.Noted(), []string{"15 00:00:00", "15 00:00:05"})
		})
	})
}

func TestScenarioOneRunADayAcrossClockChangesInNewYork(t *testing.T) {
	tellStory(t, func(s *story) {
		s.noteTicks("01-02 15:04")
		for _, c := range []struct {
			spec string
			eve  time.Time
			utc  []string
		}{
			{"30 2 * * *", time.Date(2026, 3, 7, 0, 0, 0, 0, time.UTC), []string{"03-07 07:30", "03-08 07:00", "03-09 06:30"}},
			{"30 1 * * *", time.Date(2026, 10, 31, 0, 0, 0, 0, time.UTC), []string{"10-31 05:30", "11-01 05:30", "11-02 06:30"}},
		} {
			s.jumpTo(c.eve)
			// With a back-fill, a tick that came twice would run twice.
			s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: c.spec, Zone: "America/New_York", Missed: 10, Request: tock.With("")}))
			for _, want := range c.utc {
				s.Jump(24 * time.Hour)
				s.Works(want)
			}
		}
	})
}

func TestScenarioTheNextTickFiresAfterARunFailsOrIsCancelledOrDeleted(t *testing.T) {
	tellStory(t, func(s *story) {
		s.hourly(errand.Schedule{Request: chore.With("fail")})
		s.anHourLater("fail")
		s.anHourLater("fail")
		for _, end := range []func(context.Context, errand.ID) error{s.Cancel, s.Delete} {
			s.Check(s.PauseQueue(s.Ctx, "default"))
			s.anHourLater()
			s.Check(end(s.Ctx, s.MustSchedule("n").LastRun))
			s.Check(s.ResumeQueue(s.Ctx, "default"))
			s.anHourLater("fail")
		}
		s.Same("skipped ticks", len(s.MustSchedule("n").Skipped), 0)
	})
}

func TestScenarioAChangedScheduleDoesNotFireForThePast(t *testing.T) {
	tellStory(t, func(s *story) {
		s.hourly(errand.Schedule{Request: chore.With("tick")})
		s.anHourLater("tick")
		s.Jump(5 * time.Hour)
		s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "30 5 * * *", Missed: 10, Request: chore.With("tick")}))
		s.Works()
		s.Same("next", s.MustSchedule("n").Next[0], time.Date(2030, 1, 2, 5, 30, 0, 0, time.UTC))
	})
}

func TestASetScheduleFollowsItsKindsDefaults(t *testing.T) {
	tellStory(t, func(s *story) {
		before := errand.Define[int]("report", errand.Queue("old"), errand.Retries(1), errand.Priority(1), errand.Tags("old"), errand.Header("h", "old"))
		request := before.With(1, errand.Priority(1), errand.Tags("own"), errand.Header("own", "yes"))
		s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "@every 1h", Request: request, Overlap: errand.OverlapAllow}))
		run := func() string {
			id, err := s.Trigger(s.Ctx, "n")
			s.Check(err)
			job := s.MustJob(id)
			return fmt.Sprintf("%s %s %d %d %v %v", job.Kind, job.Queue, job.MaxAttempts, job.Priority, job.Tags, job.Headers)
		}
		s.Same("before any server", run(), "report old 2 1 [old own] map[h:old own:yes]")

		s.Check(errand.Define[int]("report", errand.Queue("new"), errand.Retries(4), errand.Priority(9), errand.Tags("new")).Publish(s.Ctx, s.Client))
		s.Same("after a deploy", run(), "report new 5 1 [new own] map[own:yes]")

		edited := s.MustSchedule("n").Schedule
		edited.Spec = "@every 2h"
		s.Check(s.SetSchedule(s.Ctx, edited))
		s.Check(errand.Define[int]("digest", errand.Alias("report"), errand.Queue("third")).Publish(s.Ctx, s.Client))
		s.Same("after an edit and a rename", run(), "report third 11 1 [own] map[own:yes]")
		s.Check(errand.Define[int]("digest", errand.Queue("fourth")).Publish(s.Ctx, s.Client))
		s.Same("once the old name is dropped", run(), "digest fourth 11 1 [own] map[own:yes]")
	})
}

func TestATickWhoseKeyIsHeldIsRecordedAsSkipped(t *testing.T) {
	s := newStory(t, "memory:")
	request := tock.With("unhandled", errand.Unique("k"))
	s.hourly(errand.Schedule{Request: request})
	holder := s.MustEnqueue(request)
	s.anHourLater()
	s.Says(fmt.Sprint(s.MustSchedule("n").Skipped), holder.String())
}
