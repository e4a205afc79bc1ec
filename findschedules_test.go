package errand_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

func schedulesAre(r *testrig.Rig, f errand.ScheduleFilter, want ...string) {
	r.T.Helper()
	var got []string
	for more := true; more; more = f.Cursor != "" {
		page, err := r.FindSchedules(r.Ctx, f)
		r.Check(err)
		if f.Limit > 0 && len(page.Schedules) > f.Limit {
			r.T.Errorf("a page has %d schedules, over its limit of %d", len(page.Schedules), f.Limit)
		}
		for _, s := range page.Schedules {
			got = append(got, s.Name)
		}
		f.Cursor = page.Cursor
	}
	if !slices.Equal(got, want) {
		r.T.Errorf("%+v finds %q, want %q", f, got, want)
	}
}

func TestFindSchedules(t *testing.T) {
	testrig.OnEveryStore(t, func(r *testrig.Rig) {
		names := []string{"a", "a/b", "ab", "tenant-É", "z"}
		for _, name := range names {
			r.Check(r.SetSchedule(r.Ctx, errand.Schedule{Name: name, Spec: "@yearly", Request: chore.With("")}))
		}
		for limit := range 6 {
			schedulesAre(r, errand.ScheduleFilter{Limit: limit}, names...)
			schedulesAre(r, errand.ScheduleFilter{Limit: limit, Text: "B"}, "a/b", "ab")
		}
		schedulesAre(r, errand.ScheduleFilter{Text: "é"}, "tenant-É")
		schedulesAre(r, errand.ScheduleFilter{Text: "schedule"})
		for _, bad := range []errand.ScheduleFilter{{Limit: -1}, {Limit: 10_001}, {Cursor: "\xff"}} {
			if _, err := r.FindSchedules(r.Ctx, bad); !errors.Is(err, errand.ErrInvalid) {
				r.T.Errorf("%+v: %v", bad, err)
			}
		}
	})
}

func TestASearchOfSchedulesCanBeBounded(t *testing.T) {
	t.Parallel()
	r := testrig.On(t.Context(), t, memstore.New())
	for i := range 2500 {
		r.Check(r.SetSchedule(r.Ctx, errand.Schedule{Name: fmt.Sprintf("s%04d", i), Spec: "@yearly", Request: chore.With("")}))
	}
	f := errand.ScheduleFilter{Text: "999", MaxScan: 1000}
	if page, err := r.FindSchedules(r.Ctx, f); err != nil || len(page.Schedules) != 1 || page.Cursor == "" {
		t.Errorf("the first part is %+v, %v", page, err)
	}
	schedulesAre(r, f, "s0999", "s1999")
}

func TestFindSchedulesThatKeepSkipping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := testrig.On(t.Context(), t, memstore.New())
		for name, overlap := range map[string]errand.Overlap{"a": errand.OverlapSkip, "b": errand.OverlapSkip, "c": errand.OverlapSkip, "fine": errand.OverlapAllow} {
			r.Check(r.SetSchedule(r.Ctx, errand.Schedule{Name: name, Spec: "@every 1m", Overlap: overlap, Request: chore.With("")}))
		}
		skipping := errand.ScheduleFilter{Skipping: true, Limit: 1}
		stop := r.Run(r.BareServer(errand.ServerConfig{}))
		time.Sleep(3*time.Minute + time.Second)
		schedulesAre(r, skipping)
		time.Sleep(time.Minute)
		schedulesAre(r, skipping, "a", "b", "c")
		stop()

		// Format 1 had no marks.
		r.Check(r.Store().Commit(r.Ctx, store.Change{DeletePrefixes: []string{"expiring/skipping/"}}))
		defer r.Run(r.BareServer(errand.ServerConfig{}))()
		schedulesAre(r, skipping, "a", "b", "c")

		r.Check(errors.Join(r.PauseSchedule(r.Ctx, "a"), r.DeleteSchedule(r.Ctx, "b")))
		schedulesAre(r, skipping, "c")
		_, err := r.CancelWhere(r.Ctx, errand.Filter{Schedule: "c"})
		r.Check(err)
		time.Sleep(time.Minute)
		r.Check(r.ResumeSchedule(r.Ctx, "a"))
		schedulesAre(r, skipping, "a")
	})
}
