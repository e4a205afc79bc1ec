package lifecycle

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
)

// An alert is a job about another job, stored by the commit that gives cause for it.

// The labels of an alert and of an alert about one. The second raises none, or
// two broken hooks would feed each other.
const (
	alertLabel     = "alert"
	lastAlertLabel = "alert:last"
)

// alert is the arguments of an alert. errand.Alert decodes it.
type alert struct {
	Job      string    `json:"job"`
	Kind     string    `json:"kind"`
	Queue    string    `json:"queue"`
	State    string    `json:"state"`
	Reason   string    `json:"reason,omitzero"`
	Schedule string    `json:"schedule,omitzero"`
	Skips    int       `json:"skips,omitzero"`
	Time     time.Time `json:"time"`
}

// alertKinds passes over a damaged list, which would keep every failure from being recorded.
func (tx *Tx) alertKinds() []string {
	r := tx.Record(keyspace.Alerts)
	kinds, sound := codec.Sound[[]string](r.Value)
	if r.Exists && !sound {
		slog.WarnContext(tx.Ctx, "errand: the store's list of alerts is damaged; none is raised until AddAlert replaces it")
	}
	return kinds
}

func (tx *Tx) alertAbout(j *job.Job, reason string) alert {
	return alert{
		Job: job.Show(j.ID), Kind: j.Kind, Queue: j.Queue, State: job.StateName(j.State),
		Reason: reason, Schedule: j.Schedule, Time: tx.Now.Std(),
	}
}

func (tx *Tx) alertEnd(j *job.Job) {
	if j.OnEnd == "" && j.State != job.Failed || j.DuplicateOf != job.None || j.Void || slices.Contains(j.Labels, lastAlertLabel) {
		return
	}
	kinds := []string{j.OnEnd}
	if j.State == job.Failed {
		everywhere := tx.alertKinds()
		kinds = append(kinds, j.OnFailure)
		if !slices.Contains(everywhere, j.Kind) {
			kinds = append(kinds, everywhere...)
		}
	}
	label := alertLabel
	if slices.Contains(j.Labels, alertLabel) {
		label = lastAlertLabel
	}
	kinds = slices.DeleteFunc(kinds, func(kind string) bool { return kind == "" || kind == j.Kind })
	tx.raise(kinds, label, tx.alertAbout(j, j.LastReason()))
}

// AlertSkips raises the alerts for a schedule that keeps skipping ticks because of a run.
func (tx *Tx) AlertSkips(run *job.Job, skips int, reason string) {
	a := tx.alertAbout(run, reason)
	a.Skips = skips
	tx.raise(tx.alertKinds(), alertLabel, a)
}

func (tx *Tx) raise(kinds []string, label string, a alert) {
	slices.Sort(kinds)
	for _, name := range slices.Compact(kinds) {
		kind, _ := codec.Sound[job.Kind](tx.Record(keyspace.Kind + name).Value)
		kind.Name, kind.Labels = name, append(kind.Labels, label)
		j := kind.NewDraft()
		args, err := json.Marshal(a)
		tx.Fail(err)
		j.ID, j.Args, j.LenientArgs = job.NewID(), args, true // A later version may say more in an alert.
		tx.Admit(j, false)
	}
}

// SetAlert adds or removes a kind among those that hear of every failure.
func (e *Engine) SetAlert(ctx context.Context, kind string, on bool) error {
	return e.Update(ctx, func(tx *Tx) error {
		kinds := tx.alertKinds()
		switch i := slices.Index(kinds, kind); {
		case on && i < 0:
			txn.WriteJSON(tx.Tx, keyspace.Alerts, append(kinds, kind), 0)
		case !on && i >= 0:
			txn.WriteJSON(tx.Tx, keyspace.Alerts, slices.Delete(kinds, i, i+1), 0)
		}
		return nil
	})
}
