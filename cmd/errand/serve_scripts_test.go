//go:build unix

package main

import (
	"bufio"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// followUntil runs a command that goes on printing, until it has printed a text.
func (f *folder) followUntil(want string, args ...string) {
	f.Helper()
	cmd := f.command(args...)
	stdout, err := cmd.StdoutPipe()
	f.check(err)
	f.check(cmd.Start())
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.Contains(lines.Text(), want) {
			return
		}
	}
	f.Fatalf("errand %q ended without printing %q", args, want)
}

// await asks the Kudu API until its answer holds a text.
func (s *served) await(path, want string) {
	s.Helper()
	for tick := time.Tick(100 * time.Millisecond); !strings.Contains(s.request(200, "GET", path, s.token(), ""), want); {
		<-tick
	}
}

func TestExampleJobsAreAllAtWork(t *testing.T) {
	jobs, err := filepath.Abs("../../examples/jobs")
	f := newFolder(t, "PATH=/usr/bin:/bin")
	f.check(err)
	s := f.serve("--jobs", jobs)
	token := s.token()

	f.followUntil("Alive for 0 s", "scripts", "logs", "-f", "heartbeat")
	f.run(0, "scripts", "run", "greet", "--wait", "--", "Ada Lovelace")
	f.contains(f.run(0, "scripts", "logs", "greet"), "Hello, Ada Lovelace!", "Greetings so far: 1")
	s.await("/api/triggeredwebjobs/disk-report/history", `"status":"Success"`)
	f.contains(f.run(0, "scripts", "logs", "-f", "disk-report"), "Disk space at 2")

	f.run(0, "scripts", "stop", "heartbeat")
	s.await("/api/continuouswebjobs/heartbeat", `"status":"Stopped"`)
	f.followUntil("Asked to stop; goodbye", "scripts", "logs", "-f", "heartbeat")
	f.run(0, "scripts", "start", "heartbeat")
	s.await("/api/continuouswebjobs/heartbeat", `"status":"Running"`)

	s.request(http.StatusUnauthorized, "GET", "/api/webjobs", token+"x", "")
	s.stop()
}

func TestCommandsGetTheirSettingsAndNoSecrets(t *testing.T) {
	f := newFolder(t, "PATH=/usr/bin:/bin", "ERRAND_TOKEN=hush-admin", "ERRAND_VIEWER_TOKEN=hush-viewer", "ERRAND_STORE=hush.db",
		"WEBJOBS_STOPPED=1", "ERRAND_COMMANDS__SHOW__ENV__REGION=north")
	f.configure("commands:\n  show: {run: 'env; echo \"<$1>\"'}\n  slow: {run: sleep 1000, timeout: 10ms}")
	s := f.serve()
	f.run(0, "scripts", "run", "show", "--wait", "a; b")
	log := f.run(0, "scripts", "logs", "show")
	f.contains(log, "REGION=north", "<a; b>")
	if strings.Contains(log, "hush") {
		t.Errorf("a secret reached the command:\n%s", log)
	}
	f.contains(f.run(5, "enqueue", "slow", "--wait"), "timeout")
	f.check(os.WriteFile(filepath.Join(f.path, "held.sh"), []byte("true"), 0o600))
	f.run(0, "scripts", "deploy", "held", "held.sh")
	f.contains(f.run(4, "scripts", "run", "held"), "WEBJOBS_STOPPED")
	s.request(http.StatusUnauthorized, "POST", "/api/triggeredwebjobs/held/run", "hush-viewer", "")
	s.stop()
}

func TestServeWithoutScripts(t *testing.T) {
	f := newFolder(t, "ERRAND_SCRIPTS=false")
	f.contains(f.run(2, "serve", "--jobs", "."), "scripts: ")
	s := f.serve()
	s.request(http.StatusNotFound, "GET", "/api/webjobs", s.token(), "")
	s.stop()
}

func TestMistakesInTheWatchedFolderAreTold(t *testing.T) {
	f := newFolder(t, "PATH=/usr/bin:/bin")
	for name, content := range map[string]string{
		"broken/run.sh": "", "broken/settings.job": "{oops", "unable/run.sh": "", "unable/settings.job": `{"env_file": ".env"}`,
	} {
		path := filepath.Join(f.path, "jobs/triggered", name)
		f.check(os.MkdirAll(filepath.Dir(path), 0o700))
		f.check(os.WriteFile(path, []byte(content), 0o600))
	}
	s := f.serve("--jobs", "jobs")
	s.await("/api/v1/scripts/triggered/unable", "no server can run it")
	f.contains(f.run(6, "doctor"), "triggered/broken: the folder on", "triggered/unable: no server can run it")
	f.contains(f.run(0, "scripts", "run", "unable"), "env_file is missing", filepath.Base(f.path)+"/.env")
	s.stop()
}
