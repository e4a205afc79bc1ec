package errand

import (
	"context"
	"time"

	"github.com/errand/errand/internal/engine/cluster"
)

// Retention says how long Succeeded, Cancelled and Skipped jobs stay. Failed
// jobs stay until they are deleted, and so does whatever a job that may still run
// needs, and the last 50 runs of each schedule.
//
// What a program sets is kept in the store, and holds for every server until that
// program sets another value or [Client.WithdrawRetention] is called. Between
// programs the greater value wins. A default applies only where none has set one.
type Retention struct {
	// Age is the time from a job's end. The default is 24 h.
	Age time.Duration
	// Count is the most to keep, of those that ended over a minute ago. The
	// default is 1,000,000, or 100,000 in Redis and in memory.
	Count int
	// LogBytes caps all logs together, apart from each job's last KiB. The logs
	// of the oldest jobs go first. The default is 1 GiB, or 128 MiB in Redis and
	// in memory.
	LogBytes int64
}

// StatedRetention is what one program has set. A field that it has not is zero.
type StatedRetention struct {
	Program string // see [ServerConfig]
	Since   time.Time
	// Version is for [Client.IfUnchanged]. It changes with any program's retention.
	Version string
	Retention
}

// Retention returns the retention in force, and what each program has set.
func (c *Client) Retention(ctx context.Context) (Retention, []StatedRetention, error) {
	inForce, stored, err := cluster.ReadRetention(ctx, c.engine.DB)
	if err != nil {
		return Retention{}, nil, err
	}
	stated := make([]StatedRetention, len(stored))
	for i, s := range stored {
		stated[i] = StatedRetention{s.Program, s.Since.Std(), cluster.RetentionVersion(stored), Retention(s.Retention)}
	}
	return Retention(inForce), stated, nil
}

// WithdrawRetention forgets what a program has set, so that within seconds servers
// erase what only that program kept. The error matches [ErrState] while a running
// server of the program sets a retention.
func (c *Client) WithdrawRetention(ctx context.Context, program string) error {
	return cluster.WithdrawRetention(ctx, c.engine.DB, program, c.actor)
}
