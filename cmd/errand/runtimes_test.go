//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A workshop is a folder with a copy of testdata/runtimes, and a server in Tokyo's zone.
type workshop struct{ *folder }

// newWorkshop gives the server no variable of a runtime's and no locale, as a service manager would.
func newWorkshop(t *testing.T) workshop {
	if os.Getenv("ERRAND_TEST_RUNTIMES") == "" {
		t.Skip(".ci/platforms runs this test, which needs the .NET SDK, PowerShell and a JDK")
	}
	f := newFolder(t, "PATH="+os.Getenv("PATH"), "HOME="+t.TempDir(), "WEBSITE_TIME_ZONE=Tokyo Standard Time", "WEBJOBS_RESTART_TIME=0",
		"POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off")
	f.check(os.CopyFS(f.path, os.DirFS("testdata/runtimes")))
	s := f.serve()
	t.Cleanup(func() {
		if t.Failed() {
			_ = s.cmd.Wait() // the test's context has killed it
			t.Log(&s.log)
		}
	})
	return workshop{f}
}

func (w workshop) build(program string, args ...string) {
	w.Helper()
	cmd := exec.CommandContext(w.Context(), program, args...)
	cmd.Dir = w.path
	if out, err := cmd.CombinedOutput(); err != nil {
		w.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
}

// deploy wants no warning.
func (w workshop) deploy(name, path string, flags ...string) {
	w.Helper()
	if out := w.run(0, append([]string{"scripts", "deploy", name, path}, flags...)...); strings.Contains(out, "Warning") {
		w.Error(out)
	}
}

// output runs a script, and returns its log.
func (w workshop) output(code int, name string, args ...string) string {
	w.Helper()
	w.run(code, append([]string{"scripts", "run", name, "--wait", "--wait-timeout=3m", "--"}, args...)...)
	return w.run(0, "scripts", "logs", name)
}

// checkReport checks the program in a folder, which each runtime has in its own language.
func (w workshop) checkReport(dir string) {
	w.deploy("report", dir)
	log := w.output(0, "report", "North West", "", `a"b\`, "$(id);*")
	w.contains(log, `stdout Zoë <North West><><a"b\><$(id);*> +09:00`, "a warning")
	if strings.Contains(log, `\x1b`) {
		w.Errorf("the log has a terminal's codes:\n%s", log)
	}
	w.contains(w.output(5, "report", "fail"), "exit code 3")

	id, _, _ := strings.Cut(w.run(0, "scripts", "run", "report", "wait"), "\n")
	w.until("<wait>", "jobs", "logs", id)
	w.run(0, "jobs", "cancel", id)
	w.contains(w.until("Aborted", "jobs", "logs", id), "drained")

	w.write(filepath.Join(dir, "settings.job"), `{"schedule": "*/3 * * * * *"}`)
	w.deploy("timed", dir)
	w.contains(w.until("succeeded", "scripts", "show", "timed"), "JST")
	w.run(0, "scripts", "stop", "timed")
}

func TestRuntimeDotNetConsole(t *testing.T) {
	w := newWorkshop(t)
	w.build("dotnet", "publish", "dotnet/Report", "--output", "report", "--disable-build-servers")
	w.checkReport("report")

	// The program's own launcher does not look for dotnet on PATH.
	w.write("report/settings.job", `{"command": "Report launched"}`)
	w.deploy("launched", "report")
	w.contains(w.output(0, "launched"), "<launched>")

	w.write("report/settings.job", "{}")
	w.write("report/run.cmd", "dotnet Report.dll --dry-run")
	w.contains(w.run(0, "scripts", "deploy", "guarded", "report"), "run.cmd runs only on Windows")
	w.until("no server can run it", "scripts", "show", "guarded")
}

func TestRuntimeDotNetWorker(t *testing.T) {
	w := newWorkshop(t)
	// This is how Visual Studio publishes a WebJob, with a run.cmd of the SDK's making.
	w.build("dotnet", "build", "dotnet/Worker", "--configuration", "Release", "--disable-build-servers",
		"-p:DeployOnBuild=true", "-p:WebPublishMethod=FileSystem", "-p:PublishUrl="+filepath.Join(w.path, "site"))
	launchers, _ := filepath.Glob(filepath.Join(w.path, "site/*/*/*/worker/run.cmd"))
	if len(launchers) != 1 {
		t.Fatalf("the SDK has made the launchers %q", launchers)
	}
	w.deploy("worker", "site", "--continuous")
	w.until("at work", "scripts", "logs", "worker")
	w.run(0, "scripts", "stop", "worker")
	w.contains(w.until("changed to Stopped", "scripts", "logs", "worker"), "drained", "exit code 0")

	w.write("site/settings.job", `{"env": {"Throw": "yes"}}`)
	w.deploy("broken", "site", "--continuous")
	w.until("script-crash-loop", "jobs", "list", "--state", "failed")
	w.contains(w.run(0, "scripts", "logs", "broken"), "out of order", "exit code 0")
}

func TestRuntimePowerShell(t *testing.T) {
	w := newWorkshop(t)
	w.checkReport("powershell")
	w.contains(w.output(5, "report", "throw"), "out of order", "exit code 1")
	// Kudu too starts it with -File, under which a native command's code is not the script's.
	w.output(0, "report", "native")
}

func TestRuntimeJava(t *testing.T) {
	w := newWorkshop(t)
	w.build("javac", "-d", "classes", "java/Report.java")
	w.check(os.Mkdir(filepath.Join(w.path, "report"), 0o700))
	w.build("jar", "--create", "--file", "report/report.jar", "--main-class", "Report", "-C", "classes", ".")
	w.checkReport("report")

	w.deploy("source", "java/Report.java")
	w.contains(w.output(0, "source", "x"), "Zoë <x>")
}
