package errand_test

import (
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
)

// release is a program's config that declares schedules, each as "name=interval".
func release(program string, schedules ...string) errand.ServerConfig {
	config := errand.ServerConfig{Program: program}
	for _, schedule := range schedules {
		name, every, _ := strings.Cut(schedule, "=")
		config.Schedules = append(config.Schedules, errand.Schedule{Name: name, Spec: "@every " + every, Request: chore.With(name)})
	}
	return config
}

func (s *story) stored() string {
	s.t.Helper()
	schedules, err := s.Schedules(s.ctx)
	s.check(err)
	var all []string
	for _, schedule := range schedules {
		all = append(all, schedule.Name+"="+strings.TrimPrefix(schedule.Spec, "@every "))
	}
	return strings.Join(all, " ")
}

func TestARollingDeployUndoesNoSchedule(t *testing.T) {
	tellStory(t, func(s *story) {
		stopOld := s.serve(release("shop", "changed=1h", "dropped=1h", "kept=1h"))
		next := s.schedule("kept").Next
		s.jump(time.Second) // the new release starts later, however coarse the clock
		updated := release("shop", "added=1h", "changed=2h", "kept=1h")
		s.workWith(updated)
		s.same("with both releases", s.schedule("dropped").Programs, []string{"shop"})
		updated.Lease = 3 * time.Second
		s.serve(updated)
		stopOld()
		s.eventually("the dropped one has gone", func() bool { return s.stored() == "added=1h changed=2h kept=1h" })
		s.same("the unchanged one's ticks", s.schedule("kept").Next, next)
	})
}

func TestTheLastToStartWinsUntilItStops(t *testing.T) {
	tellInBubble(t, func(s *story) {
		old, updated := release("shop", "changed=1h", "dropped=1h"), release("shop", "added=1h", "changed=2h")
		s.serve(old)
		stop := s.serve(updated)
		time.Sleep(30 * time.Second)
		s.same("with both", s.stored(), "added=1h changed=2h dropped=1h")
		stop()
		time.Sleep(30 * time.Second)
		s.same("after a rollback", s.stored(), "changed=1h dropped=1h")

		time.Sleep(time.Millisecond)
		s.workWith(updated) // comes and goes between two heartbeats
		time.Sleep(30 * time.Second)
		s.same("after a brief visit", s.stored(), "changed=1h dropped=1h")
	})
}

func TestProgramsLeaveEachOthersSchedulesAlone(t *testing.T) {
	tellStory(t, func(s *story) {
		s.check(s.SetSchedule(s.ctx, release("", "manual=1h").Schedules[0]))
		s.workWith(release("shop", "shared=1h", "shop=1h"))
		s.workWith(release("blog", "blog=1h", "shared=1h"))
		s.workWith(release("third"))
		s.same("schedules", s.stored(), "blog=1h manual=1h shared=1h shop=1h")
		s.workWith(release("shop"))
		s.same("once one has dropped its own", s.stored(), "blog=1h manual=1h shared=1h")
		s.workWith(release("blog"))
		s.same("once both have", s.stored(), "manual=1h")
	})
}

func TestAPauseSurvivesRedeploys(t *testing.T) {
	tellStory(t, func(s *story) {
		s.workWith(release("shop", "n=1h"))
		s.check(s.PauseSchedule(s.ctx, "n"))
		for _, config := range []errand.ServerConfig{release("shop", "n=1h"), release("shop", "n=2h"), release("shop"), release("shop", "n=1h")} {
			s.jump(3 * time.Hour)
			s.same("runs", s.workWith(config), []string{})
		}
		s.same("paused", s.schedule("n").Paused, true)
		s.check(s.ResumeSchedule(s.ctx, "n"))
		s.jump(90 * time.Minute)
		s.same("runs", s.workWith(release("shop", "n=1h")), []string{"n"})
	})
}
