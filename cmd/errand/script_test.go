package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store/anystore"
)

// suite stops the shared servers, since testscript.Main does not return.
type suite struct{ *testing.M }

func (s suite) Run() int { return testserver.RunTests(s.M, 8) }

func TestMain(m *testing.M) { testscript.Main(suite{m}, map[string]func(){"errand": main}) }

func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, testscript.Params{Dir: "testdata/script"}, "")
}

func TestScriptOnEachStore(t *testing.T) {
	t.Parallel()
	teststore.Each(t, teststore.Durable, func(t *testing.T, url string) {
		runScripts(t, testscript.Params{Files: []string{"testdata/stores.txtar"}}, url)
	})
}

func TestScriptOnAStoreThatForgets(t *testing.T) {
	t.Parallel()
	runScripts(t, testscript.Params{Files: []string{"testdata/volatile.txtar"}}, testserver.StartRedis(t, "appendonly=no").StoreURL())
}

func runScripts(t *testing.T, params testscript.Params, storeURL string) {
	params.RequireExplicitExec = true
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("ERRAND_STORE", storeURL)
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		env.Setenv("TZ", "UTC")
		return nil
	}
	params.Cmds = map[string]func(*testscript.TestScript, bool, []string){
		"exits": exits, "keep": keep, "isjson": isJSON, "worker": worker, "seed": seed,
	}
	testscript.Run(t, params)
}

// exits CODE PROGRAM ARGS... is exec for a program that must fail with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// keep NAME [PATTERN] sets a variable to the last standard output, or to what the pattern's group matches there.
func keep(ts *testscript.TestScript, _ bool, args []string) {
	text := strings.TrimSpace(ts.ReadFile("stdout"))
	if len(args) > 1 {
		text = regexp.MustCompile(args[1]).FindStringSubmatch(text)[1]
	}
	ts.Setenv(args[0], text)
}

// isjson checks that the last standard output is one JSON value.
func isJSON(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), new(json.RawMessage)))
}

func openClient(ts *testscript.TestScript) *errand.Client {
	url := ts.Getenv("ERRAND_STORE")
	if url == "" {
		url = ts.MkAbs("errand.db")
	}
	store, err := anystore.Open(context.Background(), url)
	ts.Check(err)
	ts.Defer(func() { ts.Check(store.Close()) })
	return errand.NewClient(store)
}

// A task tells the test's handler what to do.
type task struct {
	Log      []string
	Fail     string
	Hang     bool
	Await    errand.ID // a job that must end first
	Number   int64
	Password string `errand:"secret"`
}

var taskKind = errand.Define[task]("task", errand.Queue("tasks"), errand.Retries(0))

// worker runs a server that handles tasks and declares a schedule, until the script ends.
func worker(ts *testscript.TestScript, _ bool, _ []string) {
	client := openClient(ts)
	server := errand.NewServer(client, errand.ServerConfig{
		Name: "bench-1", Program: "workshop", Logger: slog.New(slog.DiscardHandler), Lease: 20 * time.Second, StopGrace: time.Millisecond,
		Schedules: []errand.Schedule{{Name: "declared", Spec: "@every 1000h", Request: taskKind.With(task{Password: "hush"})}},
	})
	taskKind.Handle(server, func(ctx context.Context, t task) error {
		for _, text := range t.Log {
			errand.Logger(ctx).Info(text)
		}
		if !t.Await.IsZero() {
			_, err := client.Wait(ctx, t.Await)
			errand.Logger(ctx).Info("the wait is over", "error", err)
		}
		switch {
		case t.Hang:
			<-ctx.Done()
			return ctx.Err()
		case t.Fail != "":
			return errors.New(t.Fail)
		}
		return errand.SetResult(ctx, t.Number)
	})
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	ts.Check(server.Start(ctx))
	go func() { stopped <- server.Run(ctx) }()
	ts.Defer(func() {
		stop()
		ts.Check(<-stopped)
	})
}

// seed N enqueues that many tasks.
func seed(ts *testscript.TestScript, _ bool, args []string) {
	n, err := strconv.Atoi(args[0])
	ts.Check(err)
	requests := make([]errand.Request, n)
	for i := range requests {
		requests[i] = taskKind.With(task{Number: int64(i)})
	}
	_, err = openClient(ts).EnqueueMany(context.Background(), requests)
	ts.Check(err)
}
