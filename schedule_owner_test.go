package errand_test

import (
	"errors"
	"testing"
	"time"

	"github.com/errand/errand"
)

func TestOnlyItsOwnerChangesAnOwnedSchedule(t *testing.T) {
	tellStory(t, func(s *story) {
		owner := s.AsOwner("the table reminders")
		schedule := errand.Schedule{Name: "n", Spec: "@yearly", Request: tock.With("")}
		paused := func() bool {
			s.check(owner.SetSchedule(s.ctx, schedule))
			info, err := s.Schedule(s.ctx, "n")
			s.check(err)
			return info.Paused
		}
		s.check(s.SetSchedule(s.ctx, schedule)) // an owner takes over one that has none
		s.check(s.PauseSchedule(s.ctx, "n"))
		paused()
		for _, err := range []error{s.SetSchedule(s.ctx, schedule), s.DeleteSchedule(s.ctx, "n"), s.AsOwner("another").DeleteSchedule(s.ctx, "n")} {
			if !errors.Is(err, errand.ErrState) {
				s.t.Errorf("got %v", err)
			}
		}

		s.check(owner.DeleteSchedule(s.ctx, "n"))
		s.jump(30 * 24 * time.Hour)
		s.works()
		if !paused() {
			s.t.Error("the pause was lost")
		}
		s.check(owner.DeleteSchedule(s.ctx, "n"))
		s.check(owner.ResumeSchedule(s.ctx, "n"))
		if paused() {
			s.t.Error("the pause was not forgotten")
		}
	})
}

func TestScheduleTakesAWindowsZone(t *testing.T) {
	tellStory(t, func(s *story) {
		for zone, want := range map[string]string{"tokyo standard time": "Asia/Tokyo", "UTC": "UTC", "Europe/Paris": "Europe/Paris"} {
			s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: "@yearly", Zone: zone, Request: tock.With("")}))
			info, err := s.Schedule(s.ctx, "n")
			s.check(err)
			if got := info.Next[0].Location().String(); got != want || info.Zone != want {
				s.t.Errorf("%s is stored as %s and ticks in %s", zone, info.Zone, got)
			}
		}
	})
}
