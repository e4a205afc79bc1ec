package testrig

import (
	"errors"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/errand/errand"
)

// Check requires that there is no error.
func (r *Rig) Check(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

// Same requires that two values are equal.
func (r *Rig) Same(what string, got, want any) {
	r.T.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		r.T.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// Says requires that text contains all the parts.
func (r *Rig) Says(text string, parts ...string) {
	r.T.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.T.Fatalf("%.500q does not say %q", text, part)
		}
	}
}

// Refuses requires an error of a class, whose text contains all the parts.
func (r *Rig) Refuses(err, class error, parts ...string) {
	r.T.Helper()
	if !errors.Is(err, class) {
		r.T.Fatalf("the error is %v, want %q and %q", err, class, parts)
	}
	r.Says(err.Error(), parts...)
}

// Is requires that a job is in a state now.
func (r *Rig) Is(id errand.ID, want errand.State) *errand.Job {
	r.T.Helper()
	job := r.MustJob(id)
	if job.State != want {
		r.T.Fatalf("job %.50s is %s, want %s: %+v", job.Args, job.State, want, job.History)
	}
	return job
}

// Ends waits for a job's end, which must be in the given state.
func (r *Rig) Ends(id errand.ID, want errand.State) *errand.Job {
	r.T.Helper()
	job, err := r.Wait(r.Ctx, id)
	if job == nil {
		r.T.Fatalf("waiting for %s to be %s: %v", id, want, err)
	}
	if job.State != want {
		r.T.Fatalf("job is %s, want %s: %+v", job.State, want, job.History)
	}
	return job
}

// Eventually waits for a condition of the store that has no signal.
func (r *Rig) Eventually(what string, holds func() bool) {
	r.T.Helper()
	for tick := time.Tick(5 * time.Millisecond); !holds(); {
		select {
		case <-tick:
		case <-r.Ctx.Done():
			r.T.Fatalf("gave up waiting until %s", what)
		}
	}
}
