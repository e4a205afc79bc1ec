package host

import (
	"context"
	"slices"
	"testing"
	"time"
)

func TestEveryKeepsToItsGrid(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		steps := []func(context.Context) error{
			takes(3 * time.Second), broken, panics, takes(25 * time.Second), exits, untilCancelled,
		}
		began := time.Now()
		var starts []float64
		r.Add("tick", Every(10*time.Second, func(ctx context.Context) error {
			starts = append(starts, time.Since(began).Seconds())
			return steps[len(starts)-1](ctx)
		}))
		r.start()
		time.Sleep(95 * time.Second)
		r.stopCleanly()

		// The overrun misses 40 and 50, and one call stands for both.
		if want := []float64{0, 10, 20, 30, 55, 60}; !slices.Equal(starts, want) {
			t.Errorf("calls at %v, want %v", starts, want)
		}
		r.wantLogged(1, "service=tick", "broken")
		r.wantLogged(1, "service=tick", "panic: oh no", "stack=")
		r.wantLogged(1, "service=tick", "runtime.Goexit", "stack=")
		r.wantLogged(3, "level=ERROR")
	})
}

func TestEveryRefusesAnIntervalThatIsNotPositive(t *testing.T) {
	wantError(t, Every(0, broken).Run(t.Context()), "interval must be positive, not 0s")
}
