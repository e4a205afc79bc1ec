//go:build unix

package script_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
)

// spawn starts a server process, and returns the function that signals it and waits for its end.
func (r *rig) spawn(url, name string) (end func(os.Signal) *os.ProcessState) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "SERVE_STORE="+url, "SERVE_NAME="+name, "SERVE_DIR="+filepath.Join(r.tmp, name))
	cmd.Stderr = r.t.Output()
	r.check(cmd.Start())
	wait := sync.OnceFunc(func() { _ = cmd.Wait() })
	end = func(signal os.Signal) *os.ProcessState {
		_ = cmd.Process.Signal(signal)
		wait()
		return cmd.ProcessState
	}
	r.t.Cleanup(func() { end(syscall.SIGTERM) })
	return end
}

// alone notes each start, and an overlap if the child of an earlier one lives.
const alone = `for pid in $(cat @TMP@/pids); do case $(ps -o stat= -p $pid) in ''|*Z*) ;; *) echo $pid >> @TMP@/overlap ;; esac; done
` + stubbornChild + "echo $SERVE_NAME >> @TMP@/starts; wait"

func (r *rig) wantNoOverlap() {
	r.t.Helper()
	if pids, err := os.ReadFile(filepath.Join(r.tmp, "overlap")); err == nil {
		r.t.Errorf("it started while these lived: %s", pids)
	}
}

func TestSingleInstanceFailsOverBetweenProcesses(t *testing.T) {
	t.Parallel()
	url := teststore.SQLite.NewURL(t)
	r := rigOn(t, teststore.Open(t, url))
	r.deploy(daemon, files{"run.sh": alone, "settings.job": `{"is_singleton": true, "stopping_wait_time": 0}`})
	r.deploy(job, files{"run.sh": "sleep 600 & echo $! > @TMP@/run; wait"})
	ranOn := func(name string) func() bool {
		return func() bool { return slices.Contains(r.lines("starts", 1), name) }
	}

	endA := r.spawn(url, "a")
	id := r.start(job, "")
	child := r.lines("run", 1)[0]
	r.until("it runs on a", ranOn("a"))
	endB := r.spawn(url, "b")
	r.awaitStatus(daemon, script.Running, script.InactiveInstance)

	endA(syscall.SIGKILL)
	r.until("it runs on b", ranOn("b"))
	run, _ := r.wait(id)
	if run.State != errand.Failed || !run.Aborted || run.End.IsZero() || !strings.Contains(run.Error, "server") {
		t.Errorf("the run that was cut short is %s: %q", run.State, run.Error)
	}
	r.wantGone(child)
	if left, _ := os.ReadDir(filepath.Join(r.tmp, "a", "work")); len(left) > 0 {
		t.Errorf("the killed server left %v", left)
	}
	holder := r.awaitStatus(daemon, script.Running).Servers[0]
	r.want(holder.Server, "b")

	r.spawn(url, "c")
	r.awaitStatus(daemon, script.Running, script.InactiveInstance)
	if state := endB(syscall.SIGTERM); !state.Success() {
		t.Errorf("b ended with %s", state)
	}
	r.until("it runs on c", ranOn("c"))
	r.wantNoOverlap()
}

// cutOff is a store whose records one server can lose touch with.
type cutOff struct {
	store.Store
	cut atomic.Bool
}

func (s *cutOff) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	if s.cut.Load() {
		return nil, os.ErrDeadlineExceeded
	}
	return s.Store.Records(ctx, keys)
}

func TestHolderThatLosesTheStoreEndsItsProcess(t *testing.T) {
	r := newRig(t)
	link := &cutOff{Store: r.jobs.Store()}
	// Its wait is far longer than the lease, and it outlives SIGTERM.
	r.deploy(daemon, files{"run.sh": "[ -e @TMP@/go ] || { trap '' TERM; " + alone + "; }\n" + polite, "settings.job": `{"is_singleton": true, "stopping_wait_time": 600}`})
	r.deploy(job, files{"run.sh": "echo > @TMP@/began\n" + awaitGo + "echo survived"})
	rigOn(t, link).serve(script.Config{Lease: 5 * time.Second})
	id := r.start(job, "")
	r.lines("began", 1)
	r.lines("pids", 1)

	link.cut.Store(true)
	r.write(r.tmp, files{"go": ""}) // a later start is polite
	r.until("the process is gone", func() bool { return !slices.ContainsFunc(r.lines("pids", 1), alive) })
	link.cut.Store(false)

	run, out := r.wait(id)
	r.want(fmt.Sprint(run.State, " ", out), "succeeded survived")
	r.awaitLine(daemon, "lost its lease")
}

// stumbling is a store that fails the first read of a bundle.
type stumbling struct {
	store.Store
	failed atomic.Bool
}

func (s *stumbling) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	if strings.HasPrefix(keys[0], "script/bundle/") && !s.failed.Swap(true) {
		return nil, os.ErrDeadlineExceeded
	}
	return s.Store.Records(ctx, keys)
}

func TestOutageDuringADownloadCostsNoRun(t *testing.T) {
	r := newRig(t)
	link := &stumbling{Store: r.jobs.Store()}
	r.deploy(job, files{"run.sh": "echo ran"})
	rigOn(t, link).serve(script.Config{})
	r.want(fmt.Sprint(r.output(job, ""), " ", link.failed.Load()), "ran true")
}

// deaf is a store on which a server never hears that scripts have changed.
type deaf struct{ store.Store }

func (s deaf) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	if keys[0] == "script/revision" {
		return []store.Record{{Key: keys[0]}}, nil
	}
	return s.Store.Records(ctx, keys)
}

func TestStandbyDoesNotStartAStoppedScript(t *testing.T) {
	r := serving(t)
	r.deploy(daemon, files{"run.sh": noteStart + polite, "settings.job": `{"is_singleton": true}`})
	r.lines("starts", 1)
	stop := rigOn(t, deaf{r.jobs.Store()}).serve(script.Config{})
	r.awaitStatus(daemon, script.Running, script.InactiveInstance)
	r.check(r.Stop(r.ctx, daemon))
	r.until("the standby has the lease", func() bool { return strings.Count(r.text(r.log(daemon)), "lock is acquired") == 2 })
	stop()
	r.want(fmt.Sprint(strings.Count(r.text(r.log(daemon)), "Run script")), "1")
}

// The old process takes its time to stop, and a second server is free to start the new one.
func TestRedeployAfterDeleteWaitsForTheOldProcess(t *testing.T) {
	const old = "trap '' TERM; echo old began >> @TMP@/events\n" + polite +
		"echo told >> @TMP@/events\n" + awaitGo + "echo old ended >> @TMP@/events"
	for _, ref := range []script.Ref{job, daemon} {
		t.Run(string(ref.Type), func(t *testing.T) {
			r := newRig(t)
			r.serve(script.Config{Name: "a"})
			r.serve(script.Config{Name: "b"})
			launch := func(text string) (id errand.ID) {
				r.deploy(ref, files{"run.sh": text, "settings.job": `{"stopping_wait_time": 100, "is_singleton": true}`})
				if ref == job {
					id = r.start(ref, "")
				}
				return id
			}
			launch(old)
			r.lines("events", 1)
			r.check(r.Delete(r.ctx, ref))
			id := launch("echo new began >> @TMP@/events\n" + polite)
			r.lines("events", 2)
			if ref == job {
				waiting, err := r.jobs.Job(r.ctx, id)
				r.check(err)
				r.want(string(waiting.State), string(errand.Throttled))
			} else {
				r.awaitStatus(ref, script.Stopping, script.InactiveInstance)
			}
			r.write(r.tmp, files{"go": ""})
			r.want(strings.Join(r.lines("events", 4), ", "), "old began, told, old ended, new began")
		})
	}
}

// A version that ran everywhere holds no lease to keep its successor waiting.
func TestSingleInstanceWaitsForOldProcessesElsewhere(t *testing.T) {
	r := newRig(t)
	r.serve(script.Config{Name: "a"})
	r.serve(script.Config{Name: "b"})
	r.deploy(daemon, files{
		"run.sh": "echo old began >> @TMP@/events\n" + polite +
			"if mkdir @TMP@/slow 2> /dev/null; then " + awaitGo + "fi; echo old ended >> @TMP@/events",
		"settings.job": `{"stopping_wait_time": 100}`,
	})
	r.lines("events", 2)
	r.awaitStatus(daemon, script.Running, script.Running)
	r.check(r.Delete(r.ctx, daemon))
	r.deploy(daemon, files{"run.sh": "echo new began >> @TMP@/events\n" + polite, "settings.job": `{"is_singleton": true}`})
	r.until("the new version waits or has begun", func() bool {
		return strings.Contains(r.text(r.log(daemon)), "Waiting for") || len(r.lines("events", 3)) > 3
	})
	r.write(r.tmp, files{"go": ""})
	r.want(strings.Join(r.lines("events", 5)[2:], ", "), "old ended, old ended, new began")
}
