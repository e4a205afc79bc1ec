package errand_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/errand/errand"
)

var tock = errand.Define[string]("tock")

// noteTicks has jobs of tock note their tick.
func (s *story) noteTicks(layout string) {
	storyHandles(s, tock, func(ctx context.Context, _ string) error {
		s.note(errand.Current(ctx).Tick.Format(layout))
		return nil
	})
}

// hourly sets the schedule "n" at half past midnight. Each hour's jump then passes one tick.
func (s *story) hourly(schedule errand.Schedule) {
	s.t.Helper()
	s.jumpTo(time.Date(2030, 1, 1, 0, 30, 0, 0, time.UTC))
	schedule.Name, schedule.Spec = "n", "0 * * * *"
	s.check(s.SetSchedule(s.ctx, schedule))
}

// anHourLater expects these runs after an hour's jump.
func (s *story) anHourLater(want ...string) {
	s.t.Helper()
	s.jump(time.Hour)
	s.works(want...)
}

func (s *story) trigger() errand.ID {
	s.t.Helper()
	id, err := s.ActingAs("ann").Trigger(s.ctx, "n")
	s.check(err)
	return id
}

func TestABadScheduleIsRefused(t *testing.T) {
	tellStory(t, func(s *story) {
		for want, spoil := range map[string]func(*errand.Schedule){
			"name is empty":            func(c *errand.Schedule) { c.Name = "" },
			"61":                       func(c *errand.Schedule) { c.Spec = "61 * * * *" },
			"hangfire:":                func(c *errand.Schedule) { c.Spec = "0 0 1 * MON" },
			`zone "Mars/Olympus"`:      func(c *errand.Schedule) { c.Zone = "Mars/Olympus" },
			"from server to server":    func(c *errand.Schedule) { c.Zone = "Local" },
			"ends before it starts":    func(c *errand.Schedule) { c.Start, c.End = time.Now(), time.Now().Add(-time.Hour) },
			"Missed is 1001":           func(c *errand.Schedule) { c.Missed = 1001 },
			"Overlap is 9":             func(c *errand.Schedule) { c.Overlap = 9 },
			"the request is empty":     func(c *errand.Schedule) { c.Request = errand.Request{} },
			"not for a schedule's job": func(c *errand.Schedule) { c.Request = chore.With("", errand.IdempotencyKey("k")) },
		} {
			schedule := errand.Schedule{Name: "n", Spec: "@every 1h", Request: chore.With("")}
			spoil(&schedule)
			s.refuses(s.SetSchedule(s.ctx, schedule), errand.ErrInvalid, want)
		}
		_, read := s.Schedule(s.ctx, "n")
		_, triggered := s.Trigger(s.ctx, "n")
		for _, err := range []error{read, triggered, s.PauseSchedule(s.ctx, "n"), s.ResumeSchedule(s.ctx, "n"), s.DeleteSchedule(s.ctx, "n")} {
			s.refuses(err, errand.ErrNotFound, `no schedule "n"`)
		}
	})
}

func TestAScheduleTicksInItsZoneBetweenItsBounds(t *testing.T) {
	tellStory(t, func(s *story) {
		s.noteTicks("02 15:04")
		day := func(n int) time.Time { return time.Date(2030, 1, n, 7, 0, 0, 0, time.UTC) }
		s.jumpTo(day(1).Add(-time.Hour))
		s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: "0 8 * * *", Zone: "Europe/Paris", Start: day(2), End: day(3), Request: tock.With("")}))
		next := s.schedule("n").Next
		s.same("next", []any{next, next[0].Hour()}, []any{[]time.Time{day(2), day(3)}, 8})
		for i, want := range [][]string{nil, {"02 07:00"}, {"03 07:00"}, nil} {
			s.jumpTo(day(i + 1).Add(time.Hour))
			s.works(want...)
		}
		info := s.schedule("n")
		s.same("at its end", []any{len(info.Next), info.LastTick, s.job(info.LastRun).Schedule}, []any{0, day(3), "n"})

		s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: "@every 7h", Start: day(4).Add(-time.Hour), Request: tock.With("")}))
		s.same("an interval counts from its start", s.schedule("n").Next[0], day(4).Add(6*time.Hour))
	})
}

func TestEachTickFiresOnceAcrossServers(t *testing.T) {
	tellStory(t, func(s *story) {
		s.noteTicks("15")
		s.hourly(errand.Schedule{Request: tock.With("")})
		for _, want := range []string{"01", "02"} {
			s.jump(time.Hour)
			drained := make(chan error, 3)
			for range cap(drained) {
				go func() { drained <- s.staffed(errand.ServerConfig{}).Drain(s.ctx) }()
			}
			s.check(errors.Join(<-drained, <-drained, <-drained))
			s.same("ticks", append(s.noted(), s.workWith(errand.ServerConfig{})...), []string{want})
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
			s.jump(5 * time.Hour)
			s.same("ticks", s.workWith(errand.ServerConfig{}), want)
			info := s.schedule("n")
			s.same("policy, next and a record of misses", []any{info.Missed, info.Next[0].Hour(), len(info.Skipped) == 1}, []any{missed, 6, missed != 1000})
			s.check(s.DeleteSchedule(s.ctx, "n"))
		}
	})
}

func TestABackFillStaysInTurnWhenWaitingRunsAreRemoved(t *testing.T) {
	tellStory(t, func(s *story) {
		s.hourly(errand.Schedule{Request: tock.With(""), Missed: 10})
		s.jump(7 * time.Hour)
		s.works() // nothing handles them yet
		runs := s.find(errand.Filter{Schedule: "n"})
		slices.Reverse(runs)
		s.check(s.Cancel(s.ctx, runs[0].ID))
		s.check(s.Cancel(s.ctx, runs[3].ID))
		s.check(s.Delete(s.ctx, runs[4].ID))
		s.check(s.Cancel(s.ctx, runs[2].ID))
		s.same("runs free to start", s.total(errand.Enqueued), 1)
		s.noteTicks("15")
		s.same("ticks", s.workWith(errand.ServerConfig{}), []string{"02", "06", "07"})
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
			for _, run := range s.find(errand.Filter{Schedule: "n"}) {
				states = append(states, run.State)
			}
			s.same("runs, newest first", states, want)
			info := s.schedule("n")
			s.same("ticks skipped", []int{len(info.Skipped), info.SkippedInARow}, []int{3 - len(want), 3 - len(want)})
			s.check(s.DeleteSchedule(s.ctx, "n"))
			_, err := s.DeleteWhere(s.ctx, errand.Filter{Schedule: "n"})
			s.check(err)
		}
	})
}

func TestAReplacementStartsOnceTheLastRunHasEnded(t *testing.T) {
	tellStory(t, func(s *story) {
		st := newStubborn(s)
		s.hourly(errand.Schedule{Request: st.kind.With(0), Overlap: errand.OverlapReplace})
		s.serve(errand.ServerConfig{StopGrace: time.Millisecond})
		first := s.trigger()
		receive(s.rig, st.started)
		second, third := s.trigger(), s.trigger()
		s.refuses(receive(s.rig, st.causes), errand.ErrCancelled)
		s.is(second, errand.Cancelled)
		s.says(s.is(third, errand.Awaiting).WaitingFor, first.String())
		st.returns <- errors.New("replaced")
		s.same("the next to start", receive(s.rig, st.started), third)
		st.returns <- nil
	})
}

func TestATickEndsARunThatWaitsToRetry(t *testing.T) {
	tellStory(t, func(s *story) {
		storyHandles(s, tock, func(ctx context.Context, _ string) error {
			s.note(errand.Current(ctx).Tick.Format("15:04"))
			return errors.New("slipped")
		})
		s.hourly(errand.Schedule{Request: tock.With("", errand.Backoff(9*time.Hour, 9*time.Hour))})
		s.anHourLater("01:00")
		first := s.schedule("n").LastRun
		s.check(s.RunNow(s.ctx, first))
		s.works("01:00")
		s.anHourLater("02:00")
		s.says(s.is(first, errand.Failed).Error, "the next tick", "slipped")
	})
}

func TestTriggerPauseAndResume(t *testing.T) {
	tellStory(t, func(s *story) {
		s.hourly(errand.Schedule{Request: chore.With("run", errand.Queue("q"), errand.Tags("t"), errand.Header("h", "v"))})
		next := s.schedule("n").Next
		first, second := s.trigger(), s.trigger()
		s.same("a third trigger", s.trigger(), second)
		s.same("history", s.job(first).History[0].Reason, "triggered by ann")
		job := s.is(second, errand.Awaiting)
		s.same("the run", []any{job.Queue, job.Tags, job.Headers["h"], len(job.Parents)}, []any{"q", []string{"t"}, "v", 0})
		s.works("run", "run")
		s.same("next", s.schedule("n").Next, next)

		s.check(s.ActingAs("bob").PauseSchedule(s.ctx, "n"))
		info := s.schedule("n")
		s.same("paused", []any{info.Paused, info.ChangedBy, len(info.Next)}, []any{true, "bob", 0})
		info.Spec = "15 * * * *"
		s.check(s.SetSchedule(s.ctx, info.Schedule))
		s.anHourLater()
		s.trigger()
		s.anHourLater("run")
		s.check(s.ResumeSchedule(s.ctx, "n"))
		s.works()
		s.anHourLater("run")
	})
}

func TestSettingAScheduleAgainKeepsItsNextTick(t *testing.T) {
	tellStory(t, func(s *story) {
		schedule := errand.Schedule{Name: "n", Spec: "@every 90m", Request: chore.With("old", errand.Tags("t"), errand.Retries(1))}
		s.check(s.ActingAs("ann").SetSchedule(s.ctx, schedule))
		s.jump(time.Hour)
		s.check(s.SetSchedule(s.ctx, schedule))
		s.check(s.SetSchedule(s.ctx, s.schedule("n").Schedule))
		s.same("who changed it last", s.schedule("n").ChangedBy, "ann")
		schedule.Request = chore.With("new")
		s.check(s.SetSchedule(s.ctx, schedule))
		s.anHourLater("new")
	})
}

func TestScenarioOneCatchUpAfterTwoWeeksDown(t *testing.T) {
	const twoWeeks = 14 * 24 * time.Hour
	t.Run("every store", func(t *testing.T) {
		tellStory(t, func(s *story) {
			for _, spec := range []string{"@every 5s", "*/5 * * * * *"} {
				// The end keeps a slow test from meeting a further tick.
				end := s.clock().Add(twoWeeks)
				s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: spec, Spec: spec, End: end, Request: chore.With(spec)}))
				s.jump(twoWeeks + time.Hour)
				s.works(spec)
			}
		})
	})
	t.Run("and then goes on", func(t *testing.T) {
		tellInBubble(t, func(s *story) {
			s.noteTicks("02 15:04:05")
			config := errand.ServerConfig{Schedules: []errand.Schedule{{Name: "n", Spec: "@every 5s", Missed: errand.MissedRunOnce, Request: tock.With("")}}}
			s.workWith(config)
			time.Sleep(twoWeeks + 2*time.Second)
			s.serve(config)
			time.Sleep(4 * time.Second)
			s.same("ticks", s.noted(), []string{"15 00:00:00", "15 00:00:05"})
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
			s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: c.spec, Zone: "America/New_York", Missed: 10, Request: tock.With("")}))
			for _, want := range c.utc {
				s.jump(24 * time.Hour)
				s.works(want)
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
			s.check(s.PauseQueue(s.ctx, "default"))
			s.anHourLater()
			s.check(end(s.ctx, s.schedule("n").LastRun))
			s.check(s.ResumeQueue(s.ctx, "default"))
			s.anHourLater("fail")
		}
		s.same("skipped ticks", len(s.schedule("n").Skipped), 0)
	})
}

func TestScenarioAChangedScheduleDoesNotFireForThePast(t *testing.T) {
	tellStory(t, func(s *story) {
		s.hourly(errand.Schedule{Request: chore.With("tick")})
		s.anHourLater("tick")
		s.jump(5 * time.Hour)
		s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: "30 5 * * *", Missed: 10, Request: chore.With("tick")}))
		s.works()
		s.same("next", s.schedule("n").Next[0], time.Date(2030, 1, 2, 5, 30, 0, 0, time.UTC))
	})
}

func TestASetScheduleFollowsItsKindsDefaults(t *testing.T) {
	tellStory(t, func(s *story) {
		before := errand.Define[int]("report", errand.Queue("old"), errand.Retries(1), errand.Priority(1), errand.Tags("old"), errand.Header("h", "old"))
		request := before.With(1, errand.Priority(1), errand.Tags("own"), errand.Header("own", "yes"))
		s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: "@every 1h", Request: request, Overlap: errand.OverlapAllow}))
		run := func() string {
			id, err := s.Trigger(s.ctx, "n")
			s.check(err)
			job := s.job(id)
			return fmt.Sprintf("%s %s %d %d %v %v", job.Kind, job.Queue, job.MaxAttempts, job.Priority, job.Tags, job.Headers)
		}
		s.same("before any server", run(), "report old 2 1 [old own] map[h:old own:yes]")

		s.check(errand.Define[int]("report", errand.Queue("new"), errand.Retries(4), errand.Priority(9), errand.Tags("new")).Publish(s.ctx, s.Client))
		s.same("after a deploy", run(), "report new 5 1 [new own] map[own:yes]")

		edited := s.schedule("n").Schedule
		edited.Spec = "@every 2h"
		s.check(s.SetSchedule(s.ctx, edited))
		s.check(errand.Define[int]("digest", errand.Alias("report"), errand.Queue("third")).Publish(s.ctx, s.Client))
		s.same("after an edit and a rename", run(), "report third 11 1 [own] map[own:yes]")
		s.check(errand.Define[int]("digest", errand.Queue("fourth")).Publish(s.ctx, s.Client))
		s.same("once the old name is dropped", run(), "digest fourth 11 1 [own] map[own:yes]")
	})
}
