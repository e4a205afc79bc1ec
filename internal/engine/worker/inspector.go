package worker

import (
	"context"
	"slices"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

// An inspector compares the jobs that the store says the server owns with those in the
// roster. That finds cancels, attempts that have been replaced, and strays: claims
// whose reply was lost.
type inspector struct {
	*env
	roster *roster
	wake   wake.Signal
	// suspects are the owned jobs that the roster lacked at the last look. Most had just
	// ended or were just being claimed, so only a second sighting means a stray.
	suspects map[attemptKey]bool
}

func (in *inspector) run(ctx context.Context) {
	for in.wake.Wait(ctx) {
		in.call(ctx, "checking running jobs", in.inspect)
	}
}

func (in *inspector) inspect(ctx context.Context) error {
	id, replaced := in.self.Load().id, in.roster.snapshot()
	var owned []store.Job
	for _, owner := range append(in.roster.formerIDs(id), id) {
		jobs, err := in.runningJobs(ctx, owner)
		if err != nil {
			return err
		}
		owned = append(owned, jobs...)
	}

	attempts, unknown := in.roster.snapshot(), map[attemptKey]bool{}
	var strays []store.Job
	for _, j := range owned {
		key := keyOf(&j)
		delete(replaced, key)
		switch a := attempts[key]; {
		case a == nil && in.suspects[key]:
			strays = append(strays, j)
		case a == nil:
			unknown[key] = true
		case j.Version != a.Job.Version && job.Load(j).Cancelling != "":
			a.cancel(ErrCancelled)
		}
	}
	in.suspects = unknown
	for _, a := range replaced {
		a.cancelAsReplaced()
	}
	if len(strays) == 0 {
		return nil
	}

	in.roster.claiming.Lock()
	attempts = in.roster.snapshot()
	in.roster.claiming.Unlock()
	return in.handBack(ctx, slices.DeleteFunc(strays, func(j store.Job) bool { return attempts[keyOf(&j)] != nil }))
}

func (in *inspector) handBack(ctx context.Context, strays []store.Job) error {
	return in.engine.Rescue(ctx, strays, lifecycle.Unstarted, "its claim never reached the server", in.Lease)
}
