package systemtest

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
	s.T.Helper()
	schedules, err := s.Schedules(s.Ctx)
	s.Check(err)
	var all []string
	for _, schedule := range schedules {
		all = append(all, schedule.Name+"="+strings.TrimPrefix(schedule.Spec, "@every "))
	}
	return strings.Join(all, " ")
}

func TestARollingDeployUndoesNoSchedule(t *testing.T) {
	tellStory(t, func(s *story) {
		stopOld := s.Serve(release("shop", "changed=1h", "dropped=1h", "kept=1h"))
		next := s.MustSchedule("kept").Next
		s.Jump(time.Second) // the new release starts later, however coarse the clock
		updated := release("shop", "added=1h", "changed=2h", "kept=1h")
		s.WorkWith(updated)
		s.Same("with both releases", s.MustSchedule("dropped").Programs, []string{"shop"})
		updated.Lease = 3 * time.Second
		s.Serve(updated)
		stopOld()
		s.Eventually("the dropped one has gone", func() bool { return s.stored() == "added=1h changed=2h kept=1h" })
		s.Same("the unchanged one's ticks", s.MustSchedule("kept").Next, next)
	})
}

func TestTheLastToStartWinsUntilItStops(t *testing.T) {
	tellInBubble(t, func(s *story) {
		old, updated := release("shop", "changed=1h", "dropped=1h"), release("shop", "added=1h", "changed=2h")
		s.Serve(old)
		stop := s.Serve(updated)
		time.Sleep(30 * time.Second)
		s.Same("with both", s.stored(), "added=1h changed=2h dropped=1h")
		stop()
		time.Sleep(30 * time.Second)
		s.Same("after a rollback", s.stored(), "changed=1h dropped=1h")

		time.Sleep(time.Millisecond)
		s.WorkWith(updated) // comes and goes between two heartbeats
		time.Sleep(30 * time.Second)
		s.Same("after a brief visit", s.stored(), "changed=1h dropped=1h")
	})
}

func TestProgramsLeaveEachOthersSchedulesAlone(t *testing.T) {
	tellStory(t, func(s *story) {
		s.Check(s.SetSchedule(s.Ctx, release("", "manual=1h").Schedules[0]))
		s.WorkWith(release("shop", "shared=1h", "shop=1h"))
		s.WorkWith(release("blog", "blog=1h", "shared=1h"))
		s.WorkWith(release("third"))
		s.Same("schedules", s.stored(), "blog=1h manual=1h shared=1h shop=1h")
		s.WorkWith(release("shop"))
		s.Same("once one has dropped its own", s.stored(), "blog=1h manual=1h shared=1h")
		s.WorkWith(release("blog"))
		s.Same("once both have", s.stored(), "manual=1h")
	})
}

func TestAPauseSurvivesRedeploys(t *testing.T) {
	tellStory(t, func(s *story) {
		s.WorkWith(release("shop", "n=1h"))
		s.Check(s.PauseSchedule(s.Ctx, "n"))
		for _, config := range []errand.ServerConfig{release("shop", "n=1h"), release("shop", "n=2h"), release("shop"), release("shop", "n=1h")} {
			s.Jump(3 * time.Hour)
			s.Same("runs", s.WorkWith(config), []string{})
		}
		s.Same("paused", s.MustSchedule("n").Paused, true)
		s.Check(s.ResumeSchedule(s.Ctx, "n"))
		s.Jump(90 * time.Minute)
		s.Same("runs", s.WorkWith(release("shop", "n=1h")), []string{"n"})
	})
}
