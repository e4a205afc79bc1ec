package host

import (
	"context"
	"fmt"
	"time"
)

// Every returns a service that calls fn at once and then at each multiple of
// interval from that moment, so the time that fn takes causes no drift. Calls
// never overlap: one that overruns is followed by a single call at once, however
// many were missed. An error or a panic is logged and the next call still
// happens. The context of fn is cancelled when the service is told to stop; see
// [Grace] for work that should finish instead.
func Every(interval time.Duration, fn func(context.Context) error) Service {
	return Func(func(ctx context.Context) error {
		// An error, not a panic, since the interval often comes from settings.
		if interval <= 0 {
			return fmt.Errorf("the interval must be positive, not %v", interval)
		}
		repeat(ctx, interval, func() {
			if err := protect(ctx, fn); failed(ctx, err) {
				logFailure(ctx, "run failed", err)
			}
		})
		return nil
	})
}

func repeat(ctx context.Context, interval time.Duration, fn func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		fn()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}
