//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/store/sqlitestore"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_PROGRAM") != "" {
		main()
		return
	}
	m.Run()
}

// A program is the site as a process, and a client on its store.
type program struct {
	*testing.T
	cmd    *exec.Cmd
	log    *bufio.Scanner
	url    string
	client *errand.Client
}

func (p *program) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func start(t *testing.T, args ...string) *program {
	t.Parallel()
	p := &program{T: t}
	self, err := os.Executable()
	p.check(err)
	p.cmd = exec.CommandContext(t.Context(), self, append(args, "--listen=127.0.0.1:0", "--logging.output=stdout")...)
	p.cmd.Dir, p.cmd.Stderr = t.TempDir(), os.Stderr
	p.cmd.Env = []string{"RUN_AS_PROGRAM=1", "WEBAPP_TOKEN=sesame", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + t.TempDir()}
	stdout, err := p.cmd.StdoutPipe()
	p.check(err)
	p.check(p.cmd.Start())
	t.Cleanup(func() { _ = p.cmd.Wait() }) // the test's context has killed it
	p.log = bufio.NewScanner(stdout)
	p.url = strings.TrimSuffix(p.awaitLine("Dashboard: "), "/errand/")

	store, err := sqlitestore.Open(t.Context(), filepath.Join(p.cmd.Dir, "webapp.db"), sqlitestore.MustExist())
	p.check(err)
	t.Cleanup(func() { p.check(store.Close()) })
	p.client = errand.NewClient(store)
	return p
}

// awaitLine returns what follows text in the next line of output that has it.
func (p *program) awaitLine(text string) string {
	for p.log.Scan() {
		if _, rest, ok := strings.Cut(p.log.Text(), text); ok {
			return rest
		}
	}
	p.Fatalf("the program ended before it printed %q", text)
	return ""
}

func (p *program) request(wantStatus int, method, path, token, body string) string {
	p.Helper()
	request, err := http.NewRequestWithContext(p.Context(), method, p.url+path, strings.NewReader(body))
	p.check(err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	p.check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	p.check(err)
	if response.StatusCode != wantStatus {
		p.Fatalf("%s %s: %s, want %d\n%s", path, body, response.Status, wantStatus, text)
	}
	return string(text)
}

func (p *program) post(path, body string) (r receipt) {
	p.Helper()
	p.check(json.Unmarshal([]byte(p.request(http.StatusAccepted, "POST", path, "", body)), &r))
	return r
}

func (p *program) expectMail(id errand.ID, subject string) {
	p.Helper()
	_, err := p.client.Wait(p.Context(), id)
	p.check(err)
	log, err := p.client.Log(p.Context(), id, 0)
	p.check(err)
	if !strings.Contains(strings.ReplaceAll(fmt.Sprint(log.Lines), `\"`, ""), subject) {
		p.Errorf("no %q in %v", subject, log.Lines)
	}
}

func TestEachTypeOfJob(t *testing.T) {
	p := start(t)
	const ada = `{"email": "ada@example.com", "in": "1h", "spec": "@every 1000h"}`

	welcome := p.post("/welcome", ada)
	p.expectMail(welcome.Job, "Welcome")
	if again := p.post("/welcome", ada); again != welcome {
		t.Errorf("a second click made the job %s", again.Job)
	}

	reminder := p.post("/reminder", ada)
	p.check(p.client.RunNow(t.Context(), reminder.Job)) // which only a job that waits for its time allows
	p.expectMail(reminder.Job, "Your reminder")

	run, err := p.client.Trigger(t.Context(), p.post("/digest", ada).Schedule)
	p.check(err)
	p.expectMail(run, "Your digest")

	p.expectMail(p.post("/export", ada).Job, "Your mail so far: [Welcome Your reminder Your digest]")

	p.request(http.StatusUnauthorized, "GET", "/errand/api/v1/jobs", "", "")
	p.request(http.StatusOK, "GET", "/errand/", "sesame", "")
	if jobs := p.request(http.StatusOK, "GET", "/errand/api/v1/jobs", "sesame", ""); !strings.Contains(jobs, welcome.Job.String()) {
		t.Errorf("the dashboard lists %s", jobs)
	}

	for _, c := range []struct{ path, body, want string }{
		{"/welcome", `email=ada`, "JSON object"},
		{"/welcome", `{"email": "ada"}`, `"email"`},
		{"/reminder", `{"email": "ada@example.com", "in": "soon"}`, "duration"},
		{"/digest", `{"email": "ada@example.com", "spec": "61 * * * *"}`, "minute"},
		{"/visit", `{}`, "--analytics"},
	} {
		if got := p.request(http.StatusBadRequest, "POST", c.path, "", c.body); !strings.Contains(got, c.want) {
			t.Errorf("%s %s: got %q, want %q", c.path, c.body, got, c.want)
		}
	}
}

func TestVisitIsAnsweredBeforeItsCallWhichAStopWaitsFor(t *testing.T) {
	release, completed := make(chan struct{}), make(chan string, 1)
	analytics := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case <-release:
			completed <- string(body)
		case <-r.Context().Done():
			completed <- "nothing: the call was dropped"
		}
	}))
	t.Cleanup(analytics.Close)
	p := start(t, "--analytics="+analytics.URL, "--logging.log-level=debug")

	p.post("/visit", `{"page": "/pricing"}`)
	p.check(p.cmd.Process.Signal(syscall.SIGTERM))
	p.awaitLine("service stopped service=web")
	close(release)
	if got := <-completed; got != `{"page":"/pricing"}` {
		t.Errorf("analytics got %s", got)
	}
	p.check(p.cmd.Wait())
}
