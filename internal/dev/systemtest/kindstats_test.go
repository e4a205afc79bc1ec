package systemtest

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/store/memstore"
)

func TestKindStatsTimeRunsAndWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &story{testrig.On(t.Context(), t, memstore.New())}
		nap := errand.Define[time.Duration]("nap", errand.Retries(0))
		for i := range 100 {
			r.MustEnqueue(nap.With(time.Duration(i+1)*time.Second, errand.Delay(time.Hour)))
		}
		server := r.BareServer(errand.ServerConfig{Workers: 100})
		nap.Handle(server, func(_ context.Context, d time.Duration) error {
			time.Sleep(d)
			if d > 97*time.Second {
				return errors.New("overslept")
			}
			return nil
		})
		// The delay is no wait for a worker, but the pause is.
		r.Check(r.PauseQueue(r.Ctx, "default"))
		stop := r.Run(server)
		time.Sleep(time.Hour + 10*time.Minute)
		r.Check(r.ResumeQueue(r.Ctx, "default"))
		time.Sleep(2 * time.Minute)
		stats, err := r.KindStats(r.Ctx, time.Now().Add(-24*time.Hour))
		stop()
		if err != nil || len(stats) != 1 || stats[0].Succeeded != 97 || stats[0].Failed != 3 {
			t.Fatalf("got %+v, %v", stats, err)
		}
		k := stats[0]
		for seconds, got := range map[int]time.Duration{50: k.Run.P50, 90: k.Run.P90, 99: k.Run.P99, 100: k.Run.Max, 600: k.Wait.P50} {
			if want := time.Duration(seconds) * time.Second; (got - want).Abs() > want*7/100 {
				t.Errorf("got %s for %s in %+v", got, want, k)
			}
		}
	})
}

func TestKindStatsSumServers(t *testing.T) {
	tellStory(t, func(r *story) {
		r.failAll([]string{"a", "b"})
		r.failAll([]string{"c"})
		for _, since := range []time.Time{time.Now().Add(-2 * time.Hour), time.Now().AddDate(0, 0, -30), {}} {
			if stats, err := r.KindStats(r.Ctx, since); err != nil || len(stats) != 1 || stats[0].Failed != 3 {
				r.T.Errorf("since %s: %+v, %v", since, stats, err)
			}
		}
	})
}
