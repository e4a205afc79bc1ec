//go:build windows

package script_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

// playing returns a bundle whose run.cmd has this program play a part.
func playing(part, settings string) files {
	self, _ := os.Executable()
	return files{"run.cmd": fmt.Sprintf("@set PLAY=%s\r\n@\"%s\" %%*\r\n", part, self), "settings.job": "{" + settings + "}"}
}

func TestBatchFile(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{`A (x86) & co\run.cmd`: "@echo off\r\necho %WEBJOBS_NAME% %1 %2\r\necho oops 1>&2\r\nexit /b 3\r\n"})
	run, out := r.wait(r.start(job, `--month "C:\Program Files (x86)\x"`))
	r.want(out, `Job --month "C:\Program Files (x86)\x"`)
	r.wantIn(r.text(r.RunLog(run), script.LevelStderr), "oops")
	r.want(fmt.Sprint(run.State, " ", run.Error), "failed exit code 3")
}

func TestBatchFilePassesArgumentsOnAsText(t *testing.T) {
	r := serving(t)
	r.deploy(job, playing("arguments", ""))
	for text, want := range map[string][]string{
		`"C:\Program Files (x86)\x" "" "a b\\"`: {`C:\Program Files (x86)\x`, "", `a b\`},
		`a&echo|b >c <d ^ (e) !f!`:              {"a&echo|b", ">c", "<d", "^", "(e)", "!f!"},
		`Zoë --key=a,b`:                         {"Zoë", "--key=a,b"},
	} {
		r.want(r.output(job, text), fmt.Sprintf("%q", want))
	}
}

func TestBatchFileGetsEachArgumentWhole(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{"run.cmd": "@echo [%~1] [%~2] [%~3]\r\n", "run.sh": ""})
	r.want(r.output(job, "a,b c;d e=f"), "[a,b] [c;d] [e=f]")
	r.awaitStatus(job, script.Ready)
	_, err := r.Run(r.ctx, job, script.RunOptions{Arguments: "100%"})
	r.wantError(err, errand.ErrInvalid, "%")
}

func TestProgram(t *testing.T) {
	r := serving(t)
	self, err := os.Executable()
	r.check(err)
	_, err = r.Deploy(r.ctx, job, script.FromPath(self))
	r.check(err)
	_, err = r.SetSettings(r.ctx, job, []byte(`{"env": {"PLAY": "arguments"}}`))
	r.check(err)
	r.want(r.output(job, `%PATH% "a & b"`), `["%PATH%" "a & b"]`)
}

func TestOutputInTheConsolesCodePage(t *testing.T) {
	if page, err := windows.GetConsoleOutputCP(); err == nil && page != 437 && page != 850 {
		t.Skipf("the console has the code page %d, in which the test's byte is another letter", page)
	}
	r := serving(t)
	r.deploy(job, playing("cp437", ""))
	r.want(r.output(job, ""), "Zoë\nZoë")
}

func TestStopByFile(t *testing.T) {
	r := serving(t)
	r.deploy(daemon, playing("polite", `"stopping_wait_time": 60, "signal_after": 60`))
	r.awaitLine(daemon, "up")
	r.check(r.Stop(r.ctx, daemon))
	r.awaitStatus(daemon, script.Stopped)
	r.want(r.text(r.log(daemon), script.LevelStdout), "up\nbye")
}

func TestCancelEndsTheWholeJobObject(t *testing.T) {
	r := serving(t)
	r.deploy(job, playing("stubborn", `"stopping_wait_time": 0`))
	id := r.start(job, "")
	r.awaitLine(job, "pid ")
	pid, err := strconv.Atoi(strings.TrimPrefix(r.text(r.log(job), script.LevelStdout), "pid "))
	r.check(err)
	child, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	r.check(err)
	defer windows.CloseHandle(child)
	r.check(r.jobs.Cancel(r.ctx, id))
	run, _ := r.wait(id)
	if event, _ := windows.WaitForSingleObject(child, 10_000); run.State != errand.Cancelled || event != windows.WAIT_OBJECT_0 {
		t.Errorf("the run is %s, and waiting for its child gave %d", run.State, event)
	}
}

func TestScheduleInAWatchedFolder(t *testing.T) {
	r := newRig(t)
	dir := t.TempDir()
	r.write(dir, files{
		"triggered/Job/run.cmd": "@echo %CD%\r\n@type word", "triggered/Job/word": "one",
		"triggered/Job/settings.job": `{"schedule": "* * * * * *", "zone": "Nepal Standard Time"}`,
	})
	r.serve(script.Config{WatchDir: dir})
	info := r.awaitInfo(job, "it has run", func(i script.Info) bool { return i.LastRun != nil })
	r.check(r.Stop(r.ctx, job))
	r.wait(info.LastRun.ID)
	r.wantIn(fmt.Sprint(info.Problems), "not in the zone Asia/Kat", "tzutil")

	workingCopy, _, _ := strings.Cut(r.output(job, ""), "\n")
	r.check(os.Remove(filepath.Join(workingCopy, "word")))
	r.wantIn(r.output(job, ""), "one")
	r.write(dir, files{"triggered/Job/word": "other"})
	r.awaitInfo(job, "it is deployed again", func(i script.Info) bool { return i.Previous != nil })
	r.wantIn(r.output(job, ""), "other")
}

func TestCommandLine(t *testing.T) {
	r := newRig(t)
	r.serve(script.Config{Commands: []script.Command{{Name: "greet", Run: `echo "%WORD%"& exit 0`, Env: map[string]string{"WORD": "a b"}}}})
	r.want(r.output(script.Ref{Name: "greet"}, ""), `"a b"`)
}
