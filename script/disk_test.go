//go:build unix

package script_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
)

func TestWorkingCopyIsRestored(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{
		"run.sh":     `echo "$WEBJOBS_PATH" > @TMP@/copy; ls "$(dirname "$WEBJOBS_SHUTDOWN_FILE")" && ./lib/tool && printf x >> count && cat count`,
		"lib/tool":   "#!/bin/sh\ncat link\n",
		"lib/word":   "word ",
		"link":       "-> lib/word",
		"count":      "",
		"empty/":     "",
		"unused.txt": "",
	})
	r.want(r.output(job, ""), "word x")
	dir := r.lines("copy", 1)[0]
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, c := range []struct {
		damage func() error
		want   string
	}{
		{func() error { return os.Remove(in("lib/word")) }, "word xx"}, // and what the script wrote stays
		{func() error { return os.RemoveAll(in("lib")) }, "word xxx"},
		{func() error { return os.Remove(in("link")) }, "word xxxx"},
		{func() error { return os.Truncate(in("run.sh"), 0) }, "word xxxxx"},
		{func() error { return os.Chmod(in("lib/tool"), 0o600) }, "word xxxxxx"},
		{func() error { return os.RemoveAll(in("../..")) }, "word x"},
		{func() error { return os.RemoveAll(in("../../..")) }, "word x"},
	} {
		r.check(c.damage())
		r.want(r.output(job, ""), c.want)
		r.wantIn(r.text(r.log(job), script.LevelSystem), "Restoring")
	}
}

func TestWhatAScriptRemovesStaysGone(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{
		"run.sh": `echo "$WEBJOBS_PATH" > @TMP@/copy; cat word; if [ -e inbox/first ]; then echo seeding; rm -r inbox; fi; exit ${1:-0}`,
		"word":   "word ", "inbox/first": "",
	})
	r.want(r.output(job, ""), "word seeding")
	dir := r.lines("copy", 1)[0]
	r.check(os.Remove(filepath.Join(dir, "word")))
	r.want(r.output(job, ""), "word ")
	r.wait(r.start(job, "1"))
	r.want(r.output(job, ""), "word ")

	r.check(os.RemoveAll(dir))
	r.want(r.output(job, ""), "word seeding")
}

func TestWhatIsCleanedAwayDuringARunComesBack(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{"run.sh": `cat word && rm -f "$@"`, "word": "word"})
	r.output(job, "word run.sh")
	r.want(r.output(job, "word"), "word")
	run, _ := r.wait(r.start(job, ""))
	r.want(run.Error, "exit code 1")
	r.want(r.output(job, ""), "word")
}

func TestShutdownFileComesThoughItsFolderWasRemoved(t *testing.T) {
	r := serving(t)
	r.deploy(daemon, files{"run.sh": `rm -r "$(dirname "$WEBJOBS_SHUTDOWN_FILE")"; echo up` + "\n" + polite + "echo bye"})
	r.awaitLine(daemon, "up")
	r.check(r.Stop(r.ctx, daemon))
	r.awaitStatus(daemon, script.Stopped)
	r.want(r.text(r.log(daemon), script.LevelStdout), "up\nbye")
}

func TestWhatIsInTheWatchedFolderWins(t *testing.T) {
	r := newRig(t)
	dir := t.TempDir()
	r.write(dir, files{"triggered/Job/run.sh": "echo one"})
	r.serve(script.Config{WatchDir: dir})
	first := r.info(job).Current.Digest

	// Builds that are reproducible give every file the same time.
	file := filepath.Join(dir, "triggered/Job/run.sh")
	before, err := os.Stat(file)
	r.check(err)
	r.write(dir, files{"triggered/Job/run.sh": "echo two"})
	r.check(os.Chtimes(file, before.ModTime(), before.ModTime()))
	r.awaitInfo(job, "the change is seen", func(i script.Info) bool { return i.Current.Digest != first })
	r.want(r.output(job, ""), "two")

	r.wantError(r.Delete(r.ctx, job), errand.ErrState, "watched folder", dir)

	r.check(r.jobs.Store().Commit(r.ctx, store.Change{DeletePrefixes: []string{"script/"}}))
	r.awaitInfo(job, "the store has it again", func(i script.Info) bool { return i.Current != nil })
	r.want(r.output(job, ""), "two")
}

func TestNodeFindsTheSitesPackages(t *testing.T) {
	need(t, "node")
	r := newRig(t)
	site := t.TempDir()
	r.write(site, files{
		"node_modules/greeting/index.js":          `module.exports = "hello"`,
		"App_Data/jobs/triggered/require/run.js":  `console.log(require("greeting"))`,
		"App_Data/jobs/triggered/import/run.mjs":  `import text from "greeting"; console.log(text)`,
		"App_Data/jobs/triggered/reaching/run.js": `require("../../../../config")`,
	})
	r.serve(script.Config{WatchDir: filepath.Join(site, "App_Data/jobs")})
	r.want(r.output(script.Ref{Name: "require"}, ""), "hello")
	r.want(r.output(script.Ref{Name: "import"}, ""), "hello")
	r.write(site, files{"App_Data/node_modules/greeting/index.js": `module.exports = "nearer"`})
	r.want(r.output(script.Ref{Name: "import"}, ""), "nearer")
	run, _ := r.wait(r.start(script.Ref{Name: "reaching"}, ""))
	r.wantIn(r.text(r.RunLog(run), script.LevelFailure), "runs from a copy of its own folder")
}

func TestPythonUsesItsVirtualEnvironment(t *testing.T) {
	need(t, "python3")
	r := serving(t)
	dir := t.TempDir()
	r.check(exec.CommandContext(r.ctx, "python3", "-m", "venv", "--without-pip", filepath.Join(dir, ".venv")).Run())
	packages, _ := filepath.Glob(filepath.Join(dir, ".venv/lib/*/site-packages"))
	r.write(packages[0], files{"greeting.py": `text = "hello"`})
	deploy := func(content files) {
		r.write(dir, content)
		_, err := r.Deploy(r.ctx, job, script.FromPath(dir))
		r.check(err)
	}
	deploy(files{"run.py": "import greeting; print(greeting.text)"})
	r.want(r.output(job, ""), "hello")

	for _, command := range []string{`["sh", "-c", "python3 run.py"]`, `"python3 run.py"`} {
		deploy(files{"settings.job": `{"command": ` + command + "}"})
		r.want(r.output(job, ""), "hello")
	}

	deploy(files{"run.py": "print('plain')", ".venv/pyvenv.cfg": "home = /made/elsewhere\n"})
	r.want(r.output(job, ""), "plain")
	r.wantIn(r.text(r.log(job)), ".venv was made with is not on this server")

	r.check(os.Symlink(r.tmp, filepath.Join(dir, ".venv/bin/other")))
	_, err := r.Deploy(r.ctx, job, script.FromPath(dir))
	r.wantError(err, errand.ErrInvalid, "outside")
}

func TestBrokenEnvFileIsAProblemAndRestartsNothing(t *testing.T) {
	r := serving(t)
	r.write(r.tmp, files{"env": "A=1"})
	r.deploy(daemon, files{"run.sh": noteStart + polite, "settings.job": `{"env_file": "@TMP@/env"}`})
	pid := r.lines("starts", 1)[0]
	r.write(r.tmp, files{"env": "A=1\nB=\"open"})
	info := r.awaitInfo(daemon, "the line is named", func(i script.Info) bool { return len(i.Problems) > 0 })
	r.wantIn(fmt.Sprint(info.Problems), "line 2 of")
	if info.Status != script.Running || !alive(pid) {
		t.Errorf("it is %s", info.Status)
	}
}
