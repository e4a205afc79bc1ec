package worker

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/joblog"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// Attempt is one run of a job's handler. Its methods are safe for concurrent
// use, and do nothing once the handler has returned.
type Attempt struct {
	Job *store.Job // as claimed; read only
	// LenientSteps is set before the handler runs, if its kind is lenient.
	LenientSteps bool

	runner  *runner
	handler Handler
	queue   *queue
	ctx     context.Context
	cancel  context.CancelCauseFunc
	outcome lifecycle.Outcome

	mu         sync.Mutex
	running    handlerState
	closed     bool
	queued     bool // A reporter will look at it.
	stale      bool // The stored job has been rewritten.
	completing bool // A transaction of the handler's may end the job.
	completed  bool // That transaction has recorded the success.
	log        []joblog.Part
	logBytes   int // The server's budget counts these until the store has them.
	logEnd     int64
	progress   *job.Progress
	result     lifecycle.Result
	fatal      error // why no later attempt may run
	steps      map[string]bool
}

// handlerState is what the search for stuck handlers needs. It is zero before the
// handler has begun and after it has returned.
type handlerState struct {
	ctx        context.Context
	goroutine  string
	timeToStop time.Duration
}

func (a *Attempt) handlerState() handlerState {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.running
}

// AllowToStop says that the handler may need d to return after its context has ended.
func (a *Attempt) AllowToStop(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running.timeToStop = d
}

func (a *Attempt) isSoleRun() bool { return a.Decode().IsSoleRun() }

type contextKey struct{}

// From returns the attempt that ctx belongs to, or nil.
func From(ctx context.Context) *Attempt {
	a, _ := ctx.Value(contextKey{}).(*Attempt)
	return a
}

// Decode returns the job with its details. An attempt does not keep them, since
// they would be most of what a short job allocates.
func (a *Attempt) Decode() *job.Job { return job.Load(*a.Job) }

// Engine returns the engine of the attempt's server.
func (a *Attempt) Engine() *lifecycle.Engine { return a.runner.engine }

// Log adds a line to the job's log. It may wait for the store to take earlier lines.
func (a *Attempt) Log(level slog.Level, text string) {
	line := joblog.Line{Time: a.runner.engine.Estimate(), Level: level, Text: job.Clip(text, joblog.MaxLine)}
	a.mu.Lock()
	defer a.mu.Unlock()
	mayGrow := a.awaitLogRoom()
	if a.closed {
		return
	}
	before := a.logBytes
	if len(a.log) == 0 || a.lastPartIsFull() {
		a.log = append(a.log, joblog.Part{Offset: a.logEnd})
	}
	last := &a.log[len(a.log)-1]
	last.Data = line.Append(last.Data)
	a.logBytes += int(last.End() - a.logEnd)
	a.logEnd = last.End()
	// Lines go from the middle, as they would in the store.
	for len(a.log) > 1 && (a.logBytes > joblog.Max || !mayGrow && a.logBytes > before) {
		i := slices.IndexFunc(a.log, func(p joblog.Part) bool { return p.Offset >= joblog.Head })
		if i < 0 || i == len(a.log)-1 {
			i = len(a.log) - 2
		}
		a.logBytes -= len(a.log[i].Data)
		a.log = slices.Delete(a.log, i, i+1)
	}
	a.runner.roster.logs.add(a.logBytes - before)
	a.queueReport()
}

// awaitLogRoom reports whether the log may grow. It lets go of a.mu while it waits.
func (a *Attempt) awaitLogRoom() bool {
	for len(a.log) > 1 && a.lastPartIsFull() {
		freed := a.runner.roster.logs.overdrawn()
		if freed == nil {
			break
		}
		a.mu.Unlock()
		taken := a.runner.roster.logs.await(a.ctx, freed)
		a.mu.Lock()
		if !taken {
			return false
		}
	}
	return true
}

func (a *Attempt) lastPartIsFull() bool {
	return len(a.log) > 0 && len(a.log[len(a.log)-1].Data) >= joblog.PartSize
}

// SetProgress replaces the job's progress.
func (a *Attempt) SetProgress(p job.Progress) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.progress = &p
		a.queueReport()
	}
}

// SetResult replaces what is stored with the outcome.
func (a *Attempt) SetResult(result lifecycle.Result) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.result = result
}

// Complete records the job's success through an engine in a caller's
// transaction. If that is rolled back, the attempt has failed.
func (a *Attempt) Complete(ctx context.Context, in *lifecycle.Engine) error {
	a.mu.Lock()
	a.completing, a.stale = true, true
	o := lifecycle.Outcome{Report: a.report(), Result: a.result, Server: a.runner.Name}
	a.mu.Unlock()
	err := in.Complete(ctx, &o)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.completed = a.completed || err == nil
	return err
}

// cancelAsReplaced is for an attempt whose job the server no longer owns.
func (a *Attempt) cancelAsReplaced() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.completing {
		a.cancel(refusal.ErrLeaseLost)
	}
}

func (a *Attempt) queueReport() {
	if !a.queued {
		a.queued = true
		a.runner.reports.add(a)
	}
}

// report returns what the store has not confirmed. The caller holds a.mu.
func (a *Attempt) report() lifecycle.Report {
	return lifecycle.Report{Claimed: *a.Job, Stale: a.stale, Log: slices.Clone(a.log), Progress: a.progress}
}

// confirm forgets what the store now has.
func (a *Attempt) confirm(r *lifecycle.Report) {
	if a.progress == r.Progress {
		a.progress = nil
	}
	if len(r.Log) == 0 {
		return
	}
	end, before := r.Log[len(r.Log)-1].End(), a.logBytes
	for len(a.log) > 0 && a.log[0].Offset < end {
		first := &a.log[0]
		n := min(end, first.End()) - first.Offset
		first.Offset, first.Data, a.logBytes = first.Offset+n, first.Data[n:], a.logBytes-int(n)
		if len(first.Data) == 0 {
			a.log = slices.Delete(a.log, 0, 1)
		}
	}
	a.runner.roster.logs.written(before - a.logBytes)
}

// close moves the attempt's last news into its outcome.
func (a *Attempt) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed, a.running = true, handlerState{}
	if a.queued {
		a.runner.reports.drop(a)
	}
	a.outcome.Stale, a.outcome.Log, a.outcome.Progress, a.outcome.Result = a.stale, a.log, a.progress, a.result
	a.outcome.Completed, a.log = a.completed, nil
	if a.fatal != nil && (a.outcome.Verdict != lifecycle.Success || a.completed) {
		a.outcome.Verdict, a.outcome.Reason, a.outcome.Completed = lifecycle.Fatal, a.fatal.Error(), false
	}
}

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
