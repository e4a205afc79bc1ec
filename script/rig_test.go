package script_test

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/host"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/anystore"
)

func TestMain(m *testing.M) {
	if url := os.Getenv("SERVE_STORE"); url != "" {
		serveUntilSignal(url)
		return
	}
	if part := os.Getenv("PLAY"); part != "" {
		play(part)
		return
	}
	testserver.RunTests(m, 16)
}

// play is the main function of a job that is this program.
func play(part string) {
	switch part {
	case "arguments":
		fmt.Printf("%q\n", os.Args[1:])
	case "cp437":
		fmt.Print("Zo\x89\r\nZoë\r\n")
	case "polite":
		fmt.Println("up")
		for _, err := os.Stat(os.Getenv("WEBJOBS_SHUTDOWN_FILE")); err != nil; _, err = os.Stat(os.Getenv("WEBJOBS_SHUTDOWN_FILE")) {
			time.Sleep(50 * time.Millisecond)
		}
		fmt.Println("bye")
	case "stubborn":
		signal.Ignore()
		fmt.Println("pid", os.Getpid())
		time.Sleep(time.Hour)
	}
}

// serveUntilSignal is the main function of a server process.
func serveUntilSignal(url string) {
	ctx, name := context.Background(), os.Getenv("SERVE_NAME")
	s, err := anystore.Open(ctx, url)
	if err != nil {
		log.Fatal(err)
	}
	client := errand.NewClient(s)
	server := errand.NewServer(client, errand.ServerConfig{Name: name})
	runner, err := script.NewRunner(client, server, script.Config{Name: name, Dir: os.Getenv("SERVE_DIR")})
	if err != nil {
		log.Fatal(err)
	}
	h := host.New()
	h.Add("jobs", server)
	h.Add("scripts", runner)
	if err := h.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

// patience only turns a hang into a failure; no test measures time by it.
const patience = 2 * time.Minute

var (
	job    = script.Ref{Name: "Job", Type: script.Triggered}
	daemon = script.Ref{Name: "Daemon", Type: script.Continuous}
	quiet  = slog.New(slog.DiscardHandler)
)

type rig struct {
	*script.Client
	jobs *errand.Client
	t    testing.TB
	ctx  context.Context
	// tmp is a folder through which tests and scripts signal each other. In a
	// deployed file, @TMP@ stands for it.
	tmp string
}

func rigOn(t testing.TB, s store.Store) *rig {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	t.Cleanup(cancel)
	jobs := errand.NewClient(s)
	return &rig{script.NewClient(jobs), jobs, t, ctx, t.TempDir()}
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigOn(t, teststore.Open(t, "memory:"))
}

// serving is newRig with a server.
func serving(t *testing.T) *rig {
	r := newRig(t)
	r.serve(script.Config{})
	return r
}

// need skips a test for want of a program that .ci/run installs.
func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil && os.Getenv("ERRAND_REQUIRE_SERVERS") != "" {
		t.Fatalf("install %s", program)
	} else if err != nil {
		t.Skipf("install %s to run this test", program)
	}
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// serve runs a server and its runner until the test's end, or until stop is called.
func (r *rig) serve(config script.Config) (stop func()) {
	r.t.Helper()
	config.Dir, config.Logger = r.t.TempDir(), quiet
	if config.Lease == 0 {
		config.Lease = patience
	}
	schedules, err := config.Schedules()
	r.check(err)
	server := errand.NewServer(r.jobs, errand.ServerConfig{
		Name: config.Name, Schedules: schedules, Logger: quiet, StopGrace: time.Millisecond, Lease: patience,
	})
	runner, err := script.NewRunner(r.jobs, server, config)
	r.check(err)
	r.check(server.Start(r.ctx))
	r.check(runner.Start(r.ctx))
	ctx, cancel := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	for _, service := range []errand.Service{server, runner} {
		running.Go(func() {
			if err := service.Run(ctx); err != nil {
				r.t.Error(err)
			}
		})
	}
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		if left, _ := os.ReadDir(filepath.Join(config.Dir, "work")); len(left) > 0 {
			r.t.Errorf("working copies are left: %v", left)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

// files maps names to contents. A content that begins with "-> " makes a link.
type files map[string]string

func (r *rig) zip(content files) script.Source {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(content)) {
		header := &zip.FileHeader{Name: name}
		text, link := strings.CutPrefix(content[name], "-> ")
		if link {
			header.SetMode(fs.ModeSymlink | 0o777)
		}
		file, err := w.CreateHeader(header)
		r.check(err)
		_, err = file.Write([]byte(strings.ReplaceAll(text, "@TMP@", r.tmp)))
		r.check(err)
	}
	r.check(w.Close())
	return script.FromZip(&packed)
}

func (r *rig) write(dir string, content files) {
	r.t.Helper()
	for name, text := range content {
		name = filepath.Join(dir, name)
		r.check(os.MkdirAll(filepath.Dir(name), 0o755))
		r.check(os.WriteFile(name, []byte(text), 0o644))
	}
}

func (r *rig) deploy(ref script.Ref, content files) script.Deployment {
	r.t.Helper()
	d, err := r.Deploy(r.ctx, ref, r.zip(content))
	r.check(err)
	return d
}

func (r *rig) start(ref script.Ref, arguments string) errand.ID {
	r.t.Helper()
	id, err := r.Run(r.ctx, ref, script.RunOptions{Arguments: arguments})
	r.check(err)
	return id
}

// wait returns an ended run and its standard output.
func (r *rig) wait(id errand.ID) (script.Run, string) {
	r.t.Helper()
	ended, err := r.jobs.Wait(r.ctx, id)
	if _, unsuccessful := errors.AsType[*errand.JobError](err); !unsuccessful {
		r.check(err)
	}
	run := script.RunOf(ended)
	return run, r.text(r.RunLog(run), script.LevelStdout)
}

// output runs a script, which must succeed.
func (r *rig) output(ref script.Ref, arguments string) string {
	r.t.Helper()
	run, out := r.wait(r.start(ref, arguments))
	if run.State != errand.Succeeded {
		r.t.Fatalf("the run is %s: %s\n%s", run.State, run.Error, r.text(r.RunLog(run)))
	}
	return out
}

// text returns a log's lines of the given levels, or of all.
func (r *rig) text(log script.Log, levels ...slog.Level) string {
	r.t.Helper()
	var lines []string
	r.check(log.Each(r.ctx, 0, func(line script.LogLine) error {
		if len(levels) == 0 || slices.Contains(levels, line.Level) {
			lines = append(lines, line.Text)
		}
		return nil
	}))
	return strings.Join(lines, "\n")
}

func (r *rig) log(ref script.Ref) script.Log {
	r.t.Helper()
	log, err := r.Log(r.ctx, ref)
	r.check(err)
	return log
}

// awaitLine follows a script's log until a line contains text.
func (r *rig) awaitLine(ref script.Ref, text string) {
	r.t.Helper()
	found := errors.New("found")
	err := r.log(ref).Follow(r.ctx, 0, func(line script.LogLine) error {
		if strings.Contains(line.Text, text) {
			return found
		}
		return nil
	})
	if !errors.Is(err, found) {
		r.t.Fatalf("no line has %q: %v", text, err)
	}
}

// until polls, since other processes send no signal.
func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for !holds() {
		select {
		case <-r.ctx.Done():
			r.t.Fatalf("gave up waiting until %s", what)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (r *rig) info(ref script.Ref) script.Info {
	r.t.Helper()
	info, err := r.Get(r.ctx, ref)
	r.check(err)
	return info
}

func (r *rig) awaitInfo(ref script.Ref, what string, holds func(script.Info) bool) (info script.Info) {
	r.t.Helper()
	r.until(what, func() bool {
		var err error
		info, err = r.Get(r.ctx, ref)
		return err == nil && holds(info)
	})
	return info
}

func (r *rig) awaitStatus(ref script.Ref, statuses ...script.Status) script.Info {
	r.t.Helper()
	return r.awaitInfo(ref, "the servers' statuses are as expected", func(info script.Info) bool {
		var got []script.Status
		for _, s := range info.Servers {
			got = append(got, s.Status)
		}
		return slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(statuses)))
	})
}

// lines waits until a file in tmp has n lines.
func (r *rig) lines(name string, n int) (lines []string) {
	r.t.Helper()
	r.until(name+" has "+strconv.Itoa(n)+" lines", func() bool {
		data, _ := os.ReadFile(filepath.Join(r.tmp, name))
		lines = strings.Split(string(data), "\n")
		lines = lines[:len(lines)-1]
		return len(lines) >= n
	})
	return lines
}

func alive(pid string) bool {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output()
	return len(state) > 0 && !bytes.Contains(state, []byte("Z"))
}

func (r *rig) wantGone(pids ...string) {
	r.t.Helper()
	for _, pid := range pids {
		if alive(pid) {
			r.t.Errorf("process %s is still there", pid)
		}
	}
}

func (r *rig) want(got, want string) {
	r.t.Helper()
	if got != want {
		r.t.Errorf("got %.2000q, want %.2000q", got, want)
	}
}

func (r *rig) wantIn(got string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			r.t.Errorf("%.2000q lacks %q", got, part)
		}
	}
}

func (r *rig) wantError(err, class error, parts ...string) {
	r.t.Helper()
	if !errors.Is(err, class) {
		r.t.Fatalf("got the error %v, want %v", err, class)
	}
	r.wantIn(err.Error(), parts...)
}

// keys returns the store's keys under a prefix.
func (r *rig) keys(prefix string) (keys []string) {
	r.t.Helper()
	found, err := r.jobs.Store().Scan(r.ctx, prefix, store.PrefixEnd(prefix), 10_000)
	r.check(err)
	for _, record := range found {
		keys = append(keys, record.Key)
	}
	return keys
}

// Pieces of shell scripts.
const (
	awaitGo = "until [ -e @TMP@/go ]; do sleep 0.05; done\n"
	// stubbornChild ignores SIGTERM and holds the output pipe.
	stubbornChild = "(trap '' TERM; exec sleep 600) & echo $! >> @TMP@/pids\n"
	// polite runs until it sees the shutdown file.
	polite = `until [ -e "$WEBJOBS_SHUTDOWN_FILE" ]; do sleep 0.05; done` + "\n"
)
