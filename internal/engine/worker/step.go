package worker

import (
	"context"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
)

// BeginStep returns what an earlier attempt stored for a step, or nil. It refuses
// a name that this attempt has used, which would silently skip the second step.
func (a *Attempt) BeginStep(ctx context.Context, name string) ([]byte, error) {
	a.mu.Lock()
	used := a.steps[name]
	if a.steps == nil {
		a.steps = map[string]bool{}
	}
	a.steps[name] = true
	a.mu.Unlock()
	if used {
		err := refusal.Invalid("the step %q is used twice in one attempt; give each step a name of its own", name)
		return nil, &VerdictError{Err: err, Verdict: lifecycle.Fatal}
	}
	if !a.Decode().HasSteps {
		return nil, nil
	}
	var stored []byte
	err := a.persist(ctx, func(ctx context.Context) (err error) {
		stored, err = a.Engine().LoadStep(ctx, a.Job.ID, name)
		return err
	})
	return stored, a.forgetStep(name, err)
}

// EndStep stores a step's result, unless it failed.
func (a *Attempt) EndStep(ctx context.Context, name string, result []byte, failure error) error {
	if failure != nil {
		return a.forgetStep(name, failure)
	}
	a.mu.Lock()
	a.stale = true
	a.mu.Unlock()
	return a.persist(ctx, func(ctx context.Context) error { return a.Engine().SaveStep(ctx, *a.Job, name, result) })
}

// AbandonStep is for a step that has had its effect and whose result cannot be
// stored. Another attempt would repeat the effect, so unless this one succeeds the
// job fails, whatever the handler makes of the error.
func (a *Attempt) AbandonStep(err error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fatal = err
	return &VerdictError{Err: err, Verdict: lifecycle.Fatal}
}

// forgetStep lets the handler try a step again after an error.
func (a *Attempt) forgetStep(name string, err error) error {
	if err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.steps, name)
	}
	return err
}

// persist repeats a call to the store through an outage, while ctx lasts. It
// tries once even after that, so that a step finished at shutdown is not redone.
func (a *Attempt) persist(ctx context.Context, call func(context.Context) error) error {
	for {
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), a.runner.patience())
		err := call(limited)
		cancel()
		if err == nil || refusal.Is(err) || !wake.Sleep(ctx, pollEvery) {
			return err
		}
	}
}
