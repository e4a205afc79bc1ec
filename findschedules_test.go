package errand_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

func (r *rig) schedulesAre(f errand.ScheduleFilter, want ...string) {
	r.t.Helper()
	var got []string
	for more := true; more; more = f.Cursor != "" {
		page, err := r.FindSchedules(r.ctx, f)
		r.check(err)
		if f.Limit > 0 && len(page.Schedules) > f.Limit {
			r.t.Errorf("a page has %d schedules, over its limit of %d", len(page.Schedules), f.Limit)
		}
		for _, s := range page.Schedules {
			got = append(got, s.Name)
		}
		f.Cursor = page.Cursor
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("%+v finds %q, want %q", f, got, want)
	}
}

func TestFindSchedules(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig) {
		names := []string{"a", "a/b", "ab", "tenant-É", "z"}
		for _, name := range names {
			r.check(r.SetSchedule(r.ctx, errand.Schedule{Name: name, Spec: "@yearly", Request: failsWith.With("")}))
		}
		for limit := range 6 {
			r.schedulesAre(errand.ScheduleFilter{Limit: limit}, names...)
			r.schedulesAre(errand.ScheduleFilter{Limit: limit, Text: "B"}, "a/b", "ab")
		}
		r.schedulesAre(errand.ScheduleFilter{Text: "é"}, "tenant-É")
		r.schedulesAre(errand.ScheduleFilter{Text: "schedule"})
		for _, bad := range []errand.ScheduleFilter{{Limit: -1}, {Limit: 10_001}, {Cursor: "\xff"}} {
			if _, err := r.FindSchedules(r.ctx, bad); !errors.Is(err, errand.ErrInvalid) {
				t.Errorf("%+v: %v", bad, err)
			}
		}
	})
}

func TestASearchOfSchedulesCanBeBounded(t *testing.T) {
	t.Parallel()
	r := &rig{Client: errand.NewClient(memstore.New()), t: t, ctx: t.Context()}
	for i := range 2500 {
		r.check(r.SetSchedule(r.ctx, errand.Schedule{Name: fmt.Sprintf("s%04d", i), Spec: "@yearly", Request: failsWith.With("")}))
	}
	f := errand.ScheduleFilter{Text: "999", MaxScan: 1000}
	if page, err := r.FindSchedules(r.ctx, f); err != nil || len(page.Schedules) != 1 || page.Cursor == "" {
		t.Errorf("the first part is %+v, %v", page, err)
	}
	r.schedulesAre(f, "s0999", "s1999")
}

func TestFindSchedulesThatKeepSkipping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Client: errand.NewClient(memstore.New()), t: t, ctx: t.Context()}
		for name, overlap := range map[string]errand.Overlap{"a": errand.OverlapSkip, "b": errand.OverlapSkip, "c": errand.OverlapSkip, "fine": errand.OverlapAllow} {
			r.check(r.SetSchedule(r.ctx, errand.Schedule{Name: name, Spec: "@every 1m", Overlap: overlap, Request: failsWith.With("")}))
		}
		skipping := errand.ScheduleFilter{Skipping: true, Limit: 1}
		stop := r.run(r.server(errand.ServerConfig{}))
		time.Sleep(3*time.Minute + time.Second)
		r.schedulesAre(skipping)
		time.Sleep(time.Minute)
		r.schedulesAre(skipping, "a", "b", "c")
		stop()

		// Format 1 had no marks.
		r.check(r.Store().Commit(r.ctx, store.Change{DeletePrefixes: []string{"expiring/skipping/"}}))
		defer r.run(r.server(errand.ServerConfig{}))()
		r.schedulesAre(skipping, "a", "b", "c")

		r.check(errors.Join(r.PauseSchedule(r.ctx, "a"), r.DeleteSchedule(r.ctx, "b")))
		r.schedulesAre(skipping, "c")
		_, err := r.CancelWhere(r.ctx, errand.Filter{Schedule: "c"})
		r.check(err)
		time.Sleep(time.Minute)
		r.check(r.ResumeSchedule(r.ctx, "a"))
		r.schedulesAre(skipping, "a")
	})
}
