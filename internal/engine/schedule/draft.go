package schedule

import (
	"context"
	"slices"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/txn"
)

// A schedule that a program declares is set afresh by each deploy. Any other
// outlives the code that set it, so its runs take the defaults that their kind has
// at the tick, and only the settings that the schedule was given come from its draft.

// A Setting names a part of a job that its kind has a default for. It is one of the
// constants, a tag's label, or HeaderSetting and a header's name. It is stored.
type Setting string

// The settings.
const (
	QueueSetting      Setting = "queue"
	PrioritySetting   Setting = "priority"
	RetriesSetting    Setting = "retries"
	BackoffSetting    Setting = "backoff"
	TimeoutSetting    Setting = "timeout"
	AtMostOnceSetting Setting = "at-most-once"
	KeepSetting       Setting = "keep"
	LimitSetting      Setting = "limit"
	RateSetting       Setting = "rate"
	OnFailureSetting  Setting = "on-failure"
	OnEndSetting      Setting = "on-end"
	HeaderSetting     Setting = "header:"
)

// draftFrom returns a draft with the kind's defaults, and with the arguments,
// the key and the given settings of another.
func draftFrom(k *job.Kind, own *job.Job, given []Setting) *job.Job {
	j := k.NewDraft()
	j.Args, j.LenientArgs, j.Secrets = own.Args, own.LenientArgs, payload.Union(k.SecretsAsOf(0), own.Secrets)
	// While the kind answers to its old name, servers from before the rename can run the job too.
	if slices.Contains(k.Aliases, own.Kind) {
		j.Kind = own.Kind
	}
	if own.UniqueKey != "" {
		j.UniqueKey, j.UniqueFor = own.UniqueKey, own.UniqueFor
		j.Aliases = slices.DeleteFunc(k.Names(), func(name string) bool { return name == j.Kind })
	}
	for _, setting := range given {
		switch setting {
		case QueueSetting:
			j.Queue = own.Queue
		case PrioritySetting:
			j.Priority = own.Priority
		case RetriesSetting:
			j.Attempts = own.Attempts
		case BackoffSetting:
			j.BackoffFirst, j.BackoffMost = own.BackoffFirst, own.BackoffMost
		case TimeoutSetting:
			j.Timeout = own.Timeout
		case KeepSetting:
			j.Keep = own.Keep
		case LimitSetting:
			j.LimitKey, j.LimitN, j.StrictOrder = own.LimitKey, own.LimitN, own.StrictOrder
		case RateSetting:
			j.RateKey, j.RateN, j.RatePer = own.RateKey, own.RateN, own.RatePer
		case OnFailureSetting:
			j.OnFailure = own.OnFailure
		case OnEndSetting:
			j.OnEnd = own.OnEnd
		}
	}
	j.AtMostOnce = k.AtMostOnceWith(j.Attempts) || slices.Contains(given, AtMostOnceSetting)
	for _, label := range own.Labels {
		if slices.Contains(given, Setting(label)) {
			j.Labels = payload.Union(j.Labels, []string{label})
		}
	}
	for _, h := range own.Headers {
		if slices.Contains(given, HeaderSetting+Setting(h.Name)) {
			j.SetHeader(h)
		}
	}
	return j
}

// runOf returns a draft of the job that a tick would make now, without an ID, and
// its kind if that is published.
func runOf(s *Schedule, kinds cluster.KindReader) (*job.Job, *job.Kind, error) {
	own, err := s.NewDraft()
	if err != nil {
		return nil, nil, err
	}
	kind := kinds.Get(own.Kind)
	switch {
	case kind == nil:
	case s.FollowsKind && len(s.Programs) == 0:
		return draftFrom(kind, own, s.Given), kind, nil
	default:
		own.Secrets = payload.Union(own.Secrets, kind.SecretsAsOf(0))
	}
	return own, kind, nil
}

// WithRun is a schedule as it is shown.
type WithRun struct {
	Schedule
	Run  *job.Job  // the draft of its next tick; nil if that is damaged
	Kind *job.Kind // of the run; nil unless it is published
}

// WithRuns adds to schedules the jobs that they would make now.
func WithRuns(ctx context.Context, db *txn.DB, schedules ...Schedule) ([]WithRun, error) {
	tx := db.Read(ctx)
	kinds := kindsOf(tx, schedules)
	all := make([]WithRun, len(schedules))
	for i := range schedules {
		run, kind, _ := runOf(&schedules[i], kinds) // A damaged one must still be listed, to be deleted.
		all[i] = WithRun{schedules[i], run, kind}
	}
	return all, tx.Err
}

// kindsOf reads ahead the kinds that runOf will need.
func kindsOf(tx *txn.Tx, schedules []Schedule) cluster.KindReader {
	var names []string
	for i := range schedules {
		if own, err := schedules[i].NewDraft(); err == nil {
			names = append(names, own.Kind)
		}
	}
	kinds := cluster.ReadKinds(tx)
	kinds.Load(names)
	return kinds
}
