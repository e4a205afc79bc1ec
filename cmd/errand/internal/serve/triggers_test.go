//go:build unix

package serve

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
)

type triggerTest struct{ *testing.T }

func newTriggerTest(t *testing.T) triggerTest {
	t.Chdir(t.TempDir())
	testserver.UnsetAzureVariables(t)
	return triggerTest{t}
}

func (t triggerTest) check(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t triggerTest) write(path, format string, args ...any) {
	t.check(os.MkdirAll(filepath.Dir(path), 0o700))
	t.check(os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
}

func (triggerTest) command() *cobra.Command {
	cmd := Command("test")
	cmd.Flags().String("config", "", "")
	cmd.SetArgs([]string{"--listen", "127.0.0.1:0"})
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	return cmd
}

func TestTriggersPassOnExactBytes(test *testing.T) {
	t, azurite := newTriggerTest(test), testserver.StartAzurite(test)
	messages := []string{`"--delete all"`, `{"arguments": "x"} `, "null", "two\nlines", "\xff\x00", ""}
	requests := make(chan string, len(messages))
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- fmt.Sprintf("%s %s %s", r.Method, r.Header.Get("Content-Type"), body)
	}))
	defer hook.Close()
	out, err := filepath.Abs("out")
	t.check(err)
	t.check(os.Mkdir(out, 0o700))
	t.Setenv("OUT", out)
	t.Setenv("ERRAND_TRIGGERS__TO_HOOK__CONNECTION", azurite.Connection())
	t.write("appsettings.json", `{"ConnectionStrings": {"AzureWebJobsStorage": %q}}`, azurite.Connection())
	const keep = `{ printf %s "$#$WEBJOBS_COMMAND_ARGUMENTS:"; cat; } > "$OUT/$WEBJOBS_NAME-$ERRAND_JOB_ID"`
	t.write("jobs/triggered/script/run.sh", "%s", keep)
	t.write("errand.yaml", `
jobs: jobs
logging: {output: none}
commands: {Command: {run: %q}}
http-jobs: {hook: {url: %q}}
triggers:
  to-script: {script: Script}
  to-command: {command: command, attempts: 2}
  to-hook: {queue: hooks, http-job: hook, encoding: Base64, max-poll: 50ms}
`, keep, hook.URL)
	for _, name := range []string{"to-script", "to-command", "hooks"} {
		queue, err := azqueue.NewQueueClientFromConnectionString(azurite.Connection(), name, nil)
		t.check(err)
		_, err = queue.Create(t.Context(), nil)
		t.check(err)
		for _, message := range messages {
			_, err = queue.EnqueueMessage(t.Context(), base64.StdEncoding.EncodeToString([]byte(message)), nil)
			t.check(err)
		}
	}

	client := errand.NewClient(teststore.Open(t, DefaultStore))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- t.command().ExecuteContext(ctx) }()
	var page errand.Page
	for tick := time.Tick(50 * time.Millisecond); len(page.Jobs) < 3*len(messages); {
		select {
		case err := <-ended:
			t.Fatalf("serve ended with %v", err)
		case <-tick:
			page, err = client.Find(ctx, errand.Filter{States: []errand.State{errand.Succeeded, errand.Failed}})
			t.check(err)
		}
	}
	stop()
	t.check(<-ended)

	got := map[string][]string{}
	for _, job := range page.Jobs {
		if want := map[string]int{"script:script": 5, "command:command": 2, "hook": 5}[job.Kind]; job.MaxAttempts != want || job.Error != "" {
			t.Fatalf("a job of %s has %d attempts, want %d; its error is %q", job.Kind, job.MaxAttempts, want, job.Error)
		}
		if job.Kind == "hook" {
			got[job.Kind] = append(got[job.Kind], <-requests)
			continue
		}
		files, _ := filepath.Glob(filepath.Join(out, "*"+job.ID.String()))
		input, err := os.ReadFile(strings.Join(files, ""))
		t.check(err)
		got[job.Kind] = append(got[job.Kind], string(input))
	}
	types := []string{"application/json", "application/json", "application/json", "text/plain; charset=utf-8", "application/octet-stream", ""}
	for i, message := range messages {
		for kind, want := range map[string]string{"script:script": "0:", "command:command": "0:", "hook": "POST " + types[i] + " "} {
			if !slices.Contains(got[kind], want+message) {
				t.Errorf("%s did not get %q, but %q", kind, want+message, got[kind])
			}
		}
	}
}

func TestStoppedScriptsLeaveMessagesInTheirQueue(test *testing.T) {
	t := newTriggerTest(test)
	t.Setenv("WEBJOBS_STOPPED", "1")
	polled := make(chan struct{})
	var scriptPolls, hookPolls atomic.Int32
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "to-script") {
			scriptPolls.Add(1)
		} else if hookPolls.Add(1) == 3 {
			close(polled)
		}
	}))
	defer service.Close()
	t.Setenv("AzureWebJobsStorage", service.URL+"/shop?sig=hush")
	t.write("errand.yaml", `
logging: {output: none}
http-jobs: {hook: {url: %q}}
triggers: {to-script: {script: a}, to-hook: {http-job: hook}}
`, service.URL)
	t.check(errand.Define[string]("script:a").Publish(t.Context(), errand.NewClient(teststore.Open(t, DefaultStore))))

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		select {
		case <-polled:
			stop()
		case <-ctx.Done():
		}
	}()
	t.check(t.command().ExecuteContext(ctx))
	if n := scriptPolls.Load(); n > 0 {
		t.Errorf("the script's queue was polled %d times", n)
	}
}

func TestMistakesInTriggersFailTheStart(test *testing.T) {
	t := newTriggerTest(test)
	const connection = `connection: "http://127.0.0.1:1/shop?sig=hush"`
	for triggers, want := range map[string]string{
		"abc: {script: a}":                                  "triggers.abc: there is no connection",
		"abc: {}":                                           "exactly one of",
		"abc: {script: a, http-job: b}":                     "exactly one of",
		"abc: {http-job: b}":                                `http-jobs has no entry "b"`,
		"abc: {command: b}":                                 `commands has no entry "b"`,
		"abc: {command: Fed}":                               "has a stdin of its own",
		"My_Queue: {script: a}":                             "lower-case",
		"abc: {script: a, encoding: hex}":                   "base64 or plain",
		"abc: {script: a, credential: hush}":                "unknown key",
		"abc: {script: a, connection: AccountKey=hushhush}": "needs AccountName",

		"abc: {script: a, " + connection + "}, def: {script: b, queue: abc, " + connection + "}": "the trigger abc reads the same queue",
	} {
		t.write("errand.yaml", "commands: {fed: {run: cat, stdin: text}}\ntriggers: {%s}", triggers)
		if err := t.command().ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q and no secret", triggers, err, want)
		}
		if _, err := os.Stat(DefaultStore); err == nil {
			t.Fatalf("%s: a store was made", triggers)
		}
	}
}
