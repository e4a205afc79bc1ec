package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

const (
	scriptRuns = 4_000
	// scriptsAtOnce is also the number of scripts, since the runs of one take turns.
	scriptsAtOnce = 8
	oneLine       = "echo hello"
	floodBytes    = 1 << 30
)

var mebibytes = unit{func(f float64) string { return fmt.Sprintf("%.0f MiB", f) }, true}

func init() {
	g := group{
		name: "scripts", order: 70, title: "Scripts",
		about: "- oneline: 4,000 stored runs of 8 scripts, each `echo hello`, so 8 at a time, until all are recorded with their logs; " +
			"against 8 goroutines that run the same file with `os/exec` and read its output.\n" +
			"- flood: the peak resident memory of an `errand serve` process " +
			"while a script prints 1 GiB in lines of 100 bytes.",
	}
	for _, store := range durableStores {
		g.workloads = append(g.workloads,
			workload{
				name: "oneline", store: store, unit: perSecond, errand: scriptRunRate,
				against: reference{name: "os/exec", measure: bareExecRate}, target: target{ratio: 0.5},
			},
			workload{name: "flood", store: store, unit: mebibytes, errand: floodMemory, target: target{bound: 100}})
	}
	register(g)
}

func bareExecRate(t *trial) float64 {
	file, n := filepath.Join(t.tempDir(), "run.sh"), t.count(scriptRuns)
	t.must(os.WriteFile(file, []byte(oneLine), 0o600))
	return t.rate(n, func() {
		var workers errgroup.Group
		workers.SetLimit(scriptsAtOnce)
		for range n {
			workers.Go(func() error {
				_, err := exec.CommandContext(t.ctx, "bash", file).Output()
				return err
			})
		}
		t.must(workers.Wait())
	})
}

// deploy returns the request for a run of a new shell script.
func (e *errandLibrary) deploy(name, text string) errand.Request {
	ref := script.Ref{Name: name, Type: script.Triggered}
	_, err := script.NewClient(e.client).Deploy(e.t.ctx, ref, script.FromReader("run.sh", strings.NewReader(text)))
	e.t.must(err)
	request, err := e.client.RequestByName(e.t.ctx, ref.Kind(), nil)
	e.t.must(err)
	return request
}

func (e *errandLibrary) runToEnd(request errand.Request) {
	id, err := e.client.Enqueue(e.t.ctx, request)
	e.t.must(err)
	_, err = e.client.Wait(e.t.ctx, id)
	e.t.must(err)
}

func scriptRunRate(t *trial) float64 {
	e, n := openErrand(t), t.count(scriptRuns)
	var scripts []errand.Request
	for i := range scriptsAtOnce {
		scripts = append(scripts, e.deploy(fmt.Sprint("script-", i), oneLine))
	}
	server := errand.NewServer(e.client, errand.ServerConfig{})
	runner, err := script.NewRunner(e.client, server, script.Config{Dir: t.tempDir()})
	t.must(err)
	t.must(server.Start(t.ctx))
	t.background(server.Run)
	t.background(runner.Run)
	for _, request := range scripts {
		e.runToEnd(request) // the server now has each one unpacked
	}
	requests := make([]errand.Request, n)
	for i := range requests {
		requests[i] = scripts[i%scriptsAtOnce]
	}
	rate := t.rate(n, func() {
		ids, err := e.client.EnqueueMany(t.ctx, requests)
		t.must(err)
		for _, last := range ids[max(0, n-scriptsAtOnce):] {
			_, err := e.client.Wait(t.ctx, last)
			t.must(err)
		}
		t.until(func() bool { return e.unfinished() == 0 })
	})
	expect(t, "runs succeeded", e.counts().Total(errand.Succeeded), n+scriptsAtOnce)
	return rate
}

func floodMemory(t *trial) float64 {
	e := openErrand(t)
	flood := e.deploy("flood", fmt.Sprintf("yes %099d | head -c %d", 0, t.count(floodBytes)))
	serve := exec.CommandContext(t.ctx, t.errandBinary(), "serve", "--listen", "127.0.0.1:0")
	var log strings.Builder
	serve.Dir, serve.Env, serve.Stderr = t.tempDir(), append(os.Environ(), "ERRAND_STORE="+e.url), &log
	stdout, err := serve.StdoutPipe()
	t.must(err)
	t.must(serve.Start())
	t.Cleanup(func() { // for a trial that fails
		_ = serve.Process.Kill()
		_ = serve.Wait()
	})
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatalf("errand serve ended with %v: %s", serve.Wait(), &log)
	}
	t.timed(func() { e.runToEnd(flood) })
	peak := t.peakMemory(serve.Process.Pid)
	t.must(serve.Process.Signal(syscall.SIGTERM))
	t.must(serve.Wait())
	return peak
}

// peakMemory is in MiB. The figure in a child's rusage would start from this process's own.
func (t *trial) peakMemory(pid int) float64 {
	if runtime.GOOS != "linux" {
		t.Skipf("peak memory is read from Linux's /proc")
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	t.must(err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(peak, &kibibytes)
	t.must(err)
	return kibibytes / 1024
}

// errandBinary builds the binary in its own module, with the versions that users get.
func (t *trial) errandBinary() string {
	r := t.runner
	if r.binary != "" {
		return r.binary
	}
	binary := filepath.Join(r.servers.tempDir(), "errand")
	if out, err := exec.CommandContext(t.ctx, "go", "build", "-C", "..", "-o", binary, "./cmd/errand").CombinedOutput(); err != nil {
		t.Fatalf("building errand: %v: %s", err, out)
	}
	r.binary = binary
	return binary
}
