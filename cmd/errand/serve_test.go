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
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/errand/errand"
)

// stop returns the log.
func (s *served) stop() string {
	s.Helper()
	s.check(s.cmd.Process.Signal(syscall.SIGTERM))
	if err := s.cmd.Wait(); err != nil {
		s.Fatalf("serve ended with %v:\n%s", err, &s.log)
	}
	return s.log.String()
}

func TestServeMakesAndKeepsAToken(t *testing.T) {
	f := newFolder(t)
	s := f.serve()
	token := f.token()
	info, err := os.Stat(filepath.Join(f.path, "errand.token"))
	f.check(err)
	if info.Mode().Perm() != 0o600 || len(token) < 26 {
		t.Errorf("the token %q is in a file with mode %v", token, info.Mode())
	}
	for _, path := range []string{"/healthz", "/livez", "/readyz"} {
		s.request(200, "GET", path, "", "")
	}
	for _, path := range []string{"/api/v1/jobs", "/metrics"} {
		s.request(401, "GET", path, "", "")
		s.request(401, "GET", path, token+"x", "")
		s.request(200, "GET", path, token, "")
	}

	if strings.Contains(s.link.String(), token) {
		t.Fatalf("the token went to a pipe: %s", s.link)
	}
	where, err := s.out.ReadString('\n')
	f.check(err)
	f.contains(where, "token in /", filepath.Base(f.path)+"/errand.token")

	f.contains(f.run(1, "serve", "--listen", s.link.Host), "address already in use")
	if log := s.stop(); strings.Contains(log, token) {
		t.Errorf("the token is in the log:\n%s", log)
	}
	again := f.serve()
	again.request(200, "GET", "/api/v1/jobs", token, "")
	again.stop()
}

// A hit is a request that the remote side got.
type hit struct {
	header http.Header
	body   string
}

// remote answers with a handler, and passes on each request. Its URL ends in a secret.
func remote(t *testing.T, answer http.HandlerFunc) (string, <-chan hit) {
	hits := make(chan hit, 1000)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		hits <- hit{r.Header, string(body)}
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/hush", hits
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func TestServeRunsTheFilesJobs(t *testing.T) {
	f := newFolder(t, "ERRAND_TOKEN=hush-admin", "ERRAND_VIEWER_TOKEN=hush-viewer", "ERRAND_HTTP_JOBS__ORDER_HOOK__HEADERS__X_API_KEY=hush-key")
	hookURL, hooks := remote(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Errand-Attempt") == "1" {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	pingURL, pings := remote(t, status(200))
	f.configure(`
http-jobs:
  order-hook:
    url: %s
    headers: {X-Api-Key: ""}
    backoff: 1h
    timeout: 1h
  ping:
    url: %s
    schedule: "* * * * * *"
    args: {n: 1970670598291982290}
`, hookURL, pingURL)
	s := f.serve()

	const enqueue = `{"kind": "order-hook", "args": {"order":1970670598291982290}}`
	s.request(403, "POST", "/api/v1/jobs", "hush-viewer", enqueue)
	var job struct{ ID string }
	f.check(json.Unmarshal([]byte(s.request(201, "POST", "/api/v1/jobs", "hush-admin", enqueue)), &job))
	shown := f.run(0, "jobs", "wait", job.ID, "--json")
	f.contains(shown, `"attempts":2`, `429 Too Many Requests; asked to wait 1s`, `"result":{"status":200`)
	if got := <-hooks; got.body != `{"order":1970670598291982290}` || got.header.Get("X-Api-Key") != "hush-key" {
		t.Errorf("the hook got %v", got)
	}
	if got := <-pings; got.body != `{"n":1970670598291982290}` {
		t.Errorf("the schedule sent %v", got)
	}
	f.contains(s.request(200, "GET", "/metrics", "hush-viewer", ""), "errand_store_up 1", `errand_queue_depth{queue="default"}`,
		`errand_attempts_total{kind="order-hook",outcome="retrying",queue="default"} 1`,
		`errand_attempts_total{kind="order-hook",outcome="succeeded",queue="default"} 1`)

	if all := s.link.String() + shown + f.run(0, "jobs", "logs", job.ID) + s.stop(); strings.Contains(all, "hush") {
		t.Errorf("a secret got out:\n%s", all)
	}
	if _, err := os.Stat(filepath.Join(f.path, "errand.token")); err == nil {
		t.Error("a token was made although one was given")
	}
}

func TestAlertOutlivesACrashAndFollowsTheFile(t *testing.T) {
	f := newFolder(t)
	goneURL, _ := remote(t, status(410))
	crashed := make(chan struct{})
	alertURL, alerts := remote(t, func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-crashed:
		case <-r.Context().Done():
		}
	})
	f.configure("lease: 2s\nalert: {url: %s, timeout: 1h}\nhttp-jobs: {gone: {url: %s, schedule: '@every 1000h'}}", alertURL, goneURL)
	s := f.serve()
	id := f.run(0, "schedules", "trigger", "gone")
	first := <-alerts
	var alert errand.Alert
	f.check(json.Unmarshal([]byte(first.body), &alert))
	if alert.Job.String() != id || alert.Schedule != "gone" || !strings.HasSuffix(alert.Reason, "410 Gone") {
		t.Errorf("the alert is %s", first.body)
	}

	f.check(s.cmd.Process.Kill())
	_ = s.cmd.Wait() // it was killed
	close(crashed)
	s = f.serve()
	alertID := first.header.Get("Idempotency-Key")
	f.run(0, "jobs", "wait", alertID)
	if again := <-alerts; again.body != first.body {
		t.Errorf("after the crash the alert is %s", again.body)
	}
	s.stop()

	f.configure("http-jobs: {gone: {url: %s}}", goneURL)
	s = f.serve()
	f.run(5, "enqueue", "gone", "--wait")
	if got := f.run(0, "jobs", "list", "-q", "--kind", "errand.alert"); got != alertID {
		t.Errorf("with no alert in the file, the alerts are %s", got)
	}
	f.run(3, "schedules", "show", "gone")
	s.stop()
}

func TestSkippedTicksRaiseAnAlertAndAStopHandsJobsBack(t *testing.T) {
	f := newFolder(t)
	slowURL, _ := remote(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	alertURL, alerts := remote(t, status(204))
	f.configure("stop-grace: 1ms\nalert: {url: %s}\nhttp-jobs: {slow: {url: %s, timeout: 1h, schedule: '* * * * * *'}}", alertURL, slowURL)
	s := f.serve()
	var alert errand.Alert
	f.check(json.Unmarshal([]byte((<-alerts).body), &alert))
	if alert.Schedule != "slow" || alert.Skips != 3 {
		t.Errorf("the alert is %+v", alert)
	}
	f.contains(f.run(6, "doctor"), "ticks in a row for an unfinished run; see errand jobs show "+alert.Job.String())
	s.stop()
	f.contains(f.run(0, "jobs", "show", alert.Job.String(), "--json"), `"state":"enqueued","version"`, `"attempts":0`)
}

func TestInterruptEndsAWaitAndLeavesTheJob(t *testing.T) {
	f := newFolder(t)
	f.run(0, "migrate")
	cmd := f.command("enqueue", "unhandled", "--force", "--wait")
	stderr, err := cmd.StderrPipe()
	f.check(err)
	f.check(cmd.Start())
	progress, err := bufio.NewReader(stderr).ReadString('\n')
	f.check(err)
	f.contains(progress, "enqueued: waits for a server that handles unhandled")
	f.check(cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("got %v, want code 130", err)
	}
	f.contains(f.run(0, "jobs", "list"), "enqueued")
}

func TestServeWithNoFileLeavesAnothersScheduleAndAlert(t *testing.T) {
	f := newFolder(t, "PATH="+os.Getenv("PATH"))
	url, _ := remote(t, status(410))
	f.write("other.yaml", fmt.Sprintf("alert: {url: %s}\nhttp-jobs: {gone: {url: %[1]s, schedule: '@every 1000h'}}", url))
	f.serve("--config", "other.yaml").stop()
	s := f.serve()
	f.write("fails.sh", "exit 1")
	f.run(0, "scripts", "deploy", "fails", "fails.sh")
	f.run(5, "scripts", "run", "fails", "--wait")
	f.run(0, "schedules", "show", "gone")
	f.contains(f.run(0, "jobs", "list", "--kind", "errand.alert"), "errand.alert")
	s.stop()
}
