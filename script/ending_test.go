//go:build unix

package script_test

import (
	"archive/zip"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

func TestOutputDrainsAfterTheExit(t *testing.T) {
	r := serving(t)
	// The pause makes sure that the filter is still at work when the script has gone.
	r.deploy(job, files{"run.sh": "exec > >(sleep 0.3; tee -a @TMP@/own.log) 2>&1\necho kept"})
	r.want(r.output(job, ""), "kept")
	r.want(r.lines("own.log", 1)[0], "kept")

	r.deploy(daemon, files{"run.sh": "echo up; exec > >(sort) 2>&1\n" + polite + "echo bye"})
	r.awaitLine(daemon, "up")
	r.check(r.Stop(r.ctx, daemon))
	r.awaitStatus(daemon, script.Stopped)
	r.want(r.text(r.log(daemon), script.LevelStdout), "up\nbye")
}

func TestCleanupRunsThoughOutputIsFiltered(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells which processes pass output on")
	}
	t.Parallel()
	const work = "trap 'echo cleaning; sleep 0.2; echo cleaned; exit' TERM; sh -c 'echo up; exec sleep 600'"
	for name, text := range map[string]string{
		"tee":      "exec > >(tee -a own.log) 2>&1\n" + work,
		"chain":    `exec > >(while read -r line; do echo "$line"; done | cat) 2>&1` + "\n" + work,
		"pipeline": "(" + work + ") | tee own.log",
	} {
		t.Run(name, func(t *testing.T) {
			r := serving(t)
			r.deploy(job, files{"run.sh": text, "settings.job": `{"signal_after": 0}`})
			id := r.start(job, "")
			r.awaitLine(job, "up")
			r.check(r.jobs.Cancel(r.ctx, id))
			_, out := r.wait(id)
			r.wantIn(out, "cleaning\ncleaned")
		})
	}
}

func TestEachSortOfProgramGetsItsWholeWait(t *testing.T) {
	t.Parallel()
	const (
		watches = "echo up\n" + polite + "sleep 3.5; echo drained"
		handles = "trap 'sleep 2.5; echo drained; exit' TERM; echo up; while :; do sleep 0.05; done"
	)
	for name, c := range map[string]struct {
		ref        script.Ref
		text, wait string
	}{
		"triggered watcher":           {job, watches, "30"},
		"continuous watcher":          {daemon, watches, "30"},
		"triggered handler":           {job, handles, "30"},
		"continuous handler":          {daemon, handles, "30"},
		"handler that names the file": {daemon, "# WEBJOBS_SHUTDOWN_FILE\n" + handles, "7"},
	} {
		t.Run(name, func(t *testing.T) {
			r := serving(t)
			r.deploy(c.ref, files{"run.sh": c.text, "settings.job": `{"stopping_wait_time": ` + c.wait + "}"})
			if c.ref == job {
				id := r.start(job, "")
				r.awaitLine(job, "up")
				r.check(r.jobs.Cancel(r.ctx, id))
				r.wait(id)
			} else {
				r.awaitLine(daemon, "up")
				r.check(r.Stop(r.ctx, daemon))
				r.awaitStatus(daemon, script.Stopped)
			}
			r.want(r.text(r.log(c.ref), script.LevelStdout), "up\ndrained")
		})
	}
}

func TestLongWaitDelaysTheSignalOnlyForAWatcher(t *testing.T) {
	r := serving(t)
	const name = "WEBJOBS_SHUTDOWN_FILE"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(name)
	r.check(err)
	var jar strings.Builder
	w := zip.NewWriter(&jar)
	class, err := w.Create("Main.class")
	r.check(err)
	_, err = class.Write([]byte(strings.Repeat(name, 9)))
	r.check(err)
	r.check(w.Close())

	defer r.write(r.tmp, files{"go": ""}) // a failure must not wait for the scripts
	libraries := files{"plain": "nothing", "dotnet": strings.Repeat("\x00", 256<<10-9) + wide, "java": jar.String()}
	for name, library := range libraries {
		ref := script.Ref{Name: name, Type: script.Continuous}
		r.deploy(ref, files{"run.sh": "echo up\n" + awaitGo, "library": library, "settings.job": `{"stopping_wait_time": 600}`})
		r.awaitLine(ref, "up")
	}
	for _, name := range []string{"dotnet", "java", "plain"} {
		r.check(r.Stop(r.ctx, script.Ref{Name: name}))
		r.awaitLine(script.Ref{Name: name}, "Stopping")
	}
	r.awaitStatus(script.Ref{Name: "plain"}, script.Stopped)
	r.write(r.tmp, files{"go": ""})
	for name := range libraries {
		ref := script.Ref{Name: name}
		r.awaitStatus(ref, script.Stopped)
		if signalled := strings.Contains(r.text(r.log(ref)), "SIGTERM"); signalled != (name == "plain") {
			t.Errorf("%s: signalled is %t", name, signalled)
		}
	}
}

func TestQuickExitsWithCodeZeroAreACrashLoop(t *testing.T) {
	r := newRig(t)
	r.serve(script.Config{Site: script.Site{MaxRestartWait: 100 * time.Millisecond}})
	r.deploy(daemon, files{"run.sh": "exit 0"})
	r.until("a failure is raised", func() bool {
		page, err := r.jobs.Find(r.ctx, errand.Filter{States: []errand.State{errand.Failed}})
		r.check(err)
		return len(page.Jobs) == 1 && strings.Contains(page.Jobs[0].Error, "last with exit code 0")
	})
}
