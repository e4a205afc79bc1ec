package errand

import (
	"context"
	"time"
)

// Alert is the arguments of a job that tells of another's end, or of a schedule
// that keeps skipping ticks. It is enqueued by the commit that gives cause for
// it, with the defaults that a server has published for its kind.
type Alert struct {
	// Job ended, or is the unfinished run for which ticks are skipped.
	Job      ID     `json:"job"`
	Kind     string `json:"kind"`
	Queue    string `json:"queue"`
	State    State  `json:"state"`
	Reason   string `json:"reason,omitzero"`
	Schedule string `json:"schedule,omitzero"`
	// Skips is how many ticks in a row were skipped, or 0 if this is about an end.
	Skips int       `json:"skips,omitzero"`
	Time  time.Time `json:"time"`
}

// AddAlert has a job of the given kind enqueued whenever any job in the store
// fails for good, or a schedule skips three ticks in a row. It holds until
// [Client.RemoveAlert]. The failure of such an alert raises only those of its
// own [OnFailure] and [OnEnd]. An alert about an alert never raises another.
func (c *Client) AddAlert(ctx context.Context, kind *Kind[Alert]) error {
	return c.engine.SetAlert(ctx, kind.Name(), true)
}

// RemoveAlert undoes [Client.AddAlert].
func (c *Client) RemoveAlert(ctx context.Context, kind *Kind[Alert]) error {
	return c.engine.SetAlert(ctx, kind.Name(), false)
}
