package errand_test

import (
	"errors"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

func TestOnlyItsOwnerChangesAnOwnedSchedule(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		owner := s.AsOwner("the table reminders")
		schedule := errand.Schedule{Name: "n", Spec: "@yearly", Request: chore.With("")}
		paused := func() bool {
			s.Check(owner.SetSchedule(s.Ctx, schedule))
			info, err := s.Schedule(s.Ctx, "n")
			s.Check(err)
			return info.Paused
		}
		s.Check(s.SetSchedule(s.Ctx, schedule)) // an owner takes over one that has none
		s.Check(s.PauseSchedule(s.Ctx, "n"))
		paused()
		for _, err := range []error{s.SetSchedule(s.Ctx, schedule), s.DeleteSchedule(s.Ctx, "n"), s.AsOwner("another").DeleteSchedule(s.Ctx, "n")} {
			if !errors.Is(err, errand.ErrState) {
				s.T.Errorf("got %v", err)
			}
		}

		s.Check(owner.DeleteSchedule(s.Ctx, "n"))
		s.Jump(30 * 24 * time.Hour)
		s.Works()
		if !paused() {
			s.T.Error("the pause was lost")
		}
		s.Check(owner.DeleteSchedule(s.Ctx, "n"))
		s.Check(owner.ResumeSchedule(s.Ctx, "n"))
		if paused() {
			s.T.Error("the pause was not forgotten")
		}
	})
}

func TestScheduleTakesAWindowsZone(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		for zone, want := range map[string]string{"tokyo standard time": "Asia/Tokyo", "UTC": "UTC", "Europe/Paris": "Europe/Paris"} {
			s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "@yearly", Zone: zone, Request: chore.With("")}))
			info, err := s.Schedule(s.Ctx, "n")
			s.Check(err)
			if got := info.Next[0].Location().String(); got != want || info.Zone != want {
				s.T.Errorf("%s is stored as %s and ticks in %s", zone, info.Zone, got)
			}
		}
	})
}
