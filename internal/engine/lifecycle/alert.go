package lifecycle

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"
)

// An alert is a job about another job, stored by the commit that gives cause for it.

// alertsKey holds the kinds that hear of every failure in the store.
const alertsKey = "alerts"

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
func (tx *txn) alertKinds() []string {
	r := tx.record(alertsKey)
	kinds, sound := decodeSound[[]string](r.Value)
	if r.exists && !sound {
		slog.WarnContext(tx.ctx, "errand: the store's list of alerts is damaged; none is raised until AddAlert replaces it")
	}
	return kinds
}

func (tx *txn) alertAbout(j *Job, reason string) alert {
	return alert{
		Job: Show(j.ID), Kind: j.Kind, Queue: j.Queue, State: StateName(j.State),
		Reason: reason, Schedule: j.Schedule, Time: tx.now.Std(),
	}
}

func (tx *txn) alertEnd(j *Job) {
	if j.OnEnd == "" && j.State != Failed || j.DuplicateOf != none || j.void || slices.Contains(j.Labels, lastAlertLabel) {
		return
	}
	kinds := []string{j.OnEnd}
	if j.State == Failed {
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
	tx.raise(kinds, label, tx.alertAbout(j, j.lastReason()))
}

func (tx *txn) alertSkips(s *Schedule, run *Job, reason string) {
	a := tx.alertAbout(run, reason)
	a.Skips = s.SkipsInARow
	tx.raise(tx.alertKinds(), alertLabel, a)
}

func (tx *txn) raise(kinds []string, label string, a alert) {
	slices.Sort(kinds)
	for _, name := range slices.Compact(kinds) {
		kind, _ := decodeSound[Kind](tx.record(kindPrefix + name).Value)
		kind.Name, kind.Labels = name, append(kind.Labels, label)
		j := kind.NewDraft()
		args, err := json.Marshal(a)
		tx.fail(err)
		j.ID, j.Args, j.LenientArgs = NewID(), args, true // a later version may say more in an alert
		tx.admit(j, false)
	}
}

// SetAlert adds or removes a kind among those that hear of every failure.
func (e *Engine) SetAlert(ctx context.Context, kind string, on bool) error {
	return e.update(ctx, func(tx *txn) error {
		kinds := tx.alertKinds()
		switch i := slices.Index(kinds, kind); {
		case on && i < 0:
			writeJSON(tx, alertsKey, append(kinds, kind), 0)
		case !on && i >= 0:
			writeJSON(tx, alertsKey, slices.Delete(kinds, i, i+1), 0)
		}
		return nil
	})
}
