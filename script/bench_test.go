//go:build unix

package script_test

import (
	"fmt"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/script"
)

const (
	concurrency = 8
	oneLine     = "echo hello"
)

func BenchmarkBareExec(b *testing.B) {
	r := rigOn(b, teststore.Open(b, "memory:"))
	r.write(r.tmp, files{"run.sh": oneLine})
	var workers sync.WaitGroup
	for worker := range concurrency {
		workers.Go(func() {
			for i := worker; i < b.N; i += concurrency {
				cmd := exec.Command("bash", "run.sh")
				cmd.Dir = r.tmp
				if _, err := cmd.Output(); err != nil {
					b.Error(err)
				}
			}
		})
	}
	workers.Wait()
}

// Runs of one script take turns, so there are as many scripts as bare workers.
func BenchmarkRuns(b *testing.B) {
	r := rigOn(b, teststore.Open(b, teststore.SQLite.NewURL(b)))
	r.serve(script.Config{})
	var kinds []errand.Request
	for i := range concurrency {
		ref := script.Ref{Name: fmt.Sprint("s", i), Type: script.Triggered}
		r.deploy(ref, files{"run.sh": oneLine})
		r.output(ref, "")
		request, err := r.jobs.RequestByName(r.ctx, ref.Kind(), nil)
		r.check(err)
		kinds = append(kinds, request)
	}
	requests := make([]errand.Request, b.N)
	for i := range requests {
		requests[i] = kinds[i%concurrency]
	}
	b.ResetTimer()
	ids, err := r.jobs.EnqueueMany(r.ctx, requests)
	r.check(err)
	for _, id := range ids[max(0, b.N-concurrency):] {
		_, err := r.jobs.Wait(r.ctx, id)
		r.check(err)
	}
	b.StopTimer()
}

// BenchmarkGibibyte reports the peak memory of a server whose script prints 1 GiB.
func BenchmarkGibibyte(b *testing.B) {
	for _, ref := range []script.Ref{job, daemon} {
		b.Run(string(ref.Type), func(b *testing.B) {
			for b.Loop() {
				url := teststore.SQLite.NewURL(b)
				r := rigOn(b, teststore.Open(b, url))
				r.deploy(ref, files{"run.sh": "yes $(printf %099d 0) | head -c 1073741824; echo > @TMP@/printed\n" + polite})
				end := r.spawn(url, "a")
				if ref == job {
					r.start(job, "")
				}
				r.lines("printed", 1)
				peak := float64(end(syscall.SIGKILL).SysUsage().(*syscall.Rusage).Maxrss) / 1024
				if runtime.GOOS == "darwin" {
					peak /= 1024 // it counts bytes
				}
				b.ReportMetric(peak, "peak-MiB")
			}
		})
	}
}
