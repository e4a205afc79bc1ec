package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestServeRunsABatchFile(t *testing.T) {
	f := newFolder(t)
	f.write("jobs/triggered/greet/run.cmd", "@echo Hello, %1")
	s := f.serve("--jobs", "jobs")
	f.run(0, "scripts", "run", "greet", "--wait", "--", `C:\Program Files (x86)\x`)
	f.contains(f.run(0, "scripts", "logs", "greet"), `Hello, "C:\Program Files (x86)\x"`)
	f.contains(s.request(200, "GET", "/api/triggeredwebjobs/greet/history", f.token(), ""), `"status":"Success"`)
}

func TestService(t *testing.T) {
	if os.Getenv("ERRAND_TEST_SERVICE") == "" {
		t.Skip(`set ERRAND_TEST_SERVICE on a machine that can be thrown away: this installs a service, and erases %ProgramData%\errand`)
	}
	f := newFolder(t)
	home := &folder{t, filepath.Join(os.Getenv("ProgramData"), "errand"), f.env}
	system := &folder{t, filepath.Join(os.Getenv("SystemRoot"), "system32"), f.env}
	f.check(os.RemoveAll(home.path))
	t.Cleanup(func() { _ = os.RemoveAll(home.path) })

	f.run(3, "service", "remove")
	f.contains(f.run(0, "service", "install"), "is running", filepath.Join(home.path, "errand.token"))
	f.run(4, "service", "install")
	config := "--config=" + filepath.Join(home.path, "errand.yaml")
	home.write("jobs/continuous/worker/run.cmd", "@echo up in %CD%\r\n:wait\r\n@if not exist \"%WEBJOBS_SHUTDOWN_FILE%\" goto wait\r\n@echo bye\r\n")
	f.until("up in "+filepath.Join(home.path, "errand-scripts"), config, "scripts", "logs", "worker")
	token := home.token()
	f.run(0, "service", "remove")
	f.contains(f.run(0, config, "scripts", "logs", "worker"), "bye")

	// An upgrade keeps all that the service had, and a mistake in its settings fails the install.
	f.run(0, "service", "install")
	f.until("Running", config, "scripts", "list")
	f.run(0, "service", "remove")
	if home.token() != token {
		t.Error("the token has changed")
	}
	home.configure("listen: nowhere")
	f.contains(f.run(1, "service", "install"), "has not started")
	f.run(0, "service", "remove")

	// A service that was made by hand starts in the system's folder too.
	f.check(os.RemoveAll(home.path))
	system.serve()
	home.token()
	for _, folder := range []string{system.path, filepath.Dir(system.path)} {
		if left, _ := filepath.Glob(filepath.Join(folder, "errand*")); len(left) > 0 {
			t.Errorf("serve has made %q", left)
		}
	}
}
