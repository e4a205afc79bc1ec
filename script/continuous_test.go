//go:build unix

package script_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

const noteStart = "echo $$ >> @TMP@/starts\n"

func TestContinuousLifeCycle(t *testing.T) {
	r := newRig(t)
	stopA, stopB := r.serve(script.Config{Name: "a"}), r.serve(script.Config{Name: "b"})
	version := func(n int) files {
		return files{
			"run.sh":       fmt.Sprintf("%secho v%d $WEBJOBS_TYPE ${WEBJOBS_PORT:+port}\n%secho bye", noteStart, n, polite),
			"settings.job": `{"stopping_wait_time": 100}`,
		}
	}
	r.deploy(daemon, version(1))
	r.awaitStatus(daemon, script.Running, script.Running)
	first := r.lines("starts", 2)

	// Neither the same content nor another script's deploy restarts it.
	r.deploy(daemon, version(1))
	r.deploy(job, files{"run.sh": ""})
	r.awaitStatus(job, script.Ready, script.Ready)
	r.check(r.Stop(r.ctx, daemon))
	r.awaitStatus(daemon, script.Stopped, script.Stopped)
	r.wantGone(first...)
	r.want(r.text(r.log(daemon), script.LevelStdout)[:18], "v1 continuous port")
	r.want(fmt.Sprint(strings.Count(r.text(r.log(daemon), script.LevelStdout), "bye")), "2")

	// It stays stopped across a deploy and a restart.
	r.deploy(daemon, version(2))
	stopA()
	stopB()
	r.serve(script.Config{Name: "c"})
	r.awaitStatus(daemon, script.Stopped)
	r.want(fmt.Sprint(r.lines("starts", 2)), fmt.Sprint(first))

	r.check(r.Start(r.ctx, daemon))
	r.awaitLine(daemon, "v2")
	r.deploy(daemon, version(3))
	r.awaitLine(daemon, "v3")
	starts := r.lines("starts", 4)
	r.wantGone(starts[2])
	r.check(r.Delete(r.ctx, daemon))
	r.until("the process is gone", func() bool { return !alive(starts[3]) })
}

func TestStoppedMeansNoProcess(t *testing.T) {
	r := serving(t)
	r.deploy(daemon, files{"run.sh": "trap '' TERM\n" + stubbornChild + "wait", "settings.job": `{"stopping_wait_time": 0}`})
	pids := r.lines("pids", 1)
	r.check(r.Stop(r.ctx, daemon))
	r.awaitStatus(daemon, script.Stopped)
	r.wantGone(pids...)
}

func TestScriptsStopInParallel(t *testing.T) {
	r := newRig(t)
	stop := r.serve(script.Config{})
	// Each ends only once the other has been told to.
	content := files{
		"run.sh":       noteStart + polite + "touch @TMP@/$WEBJOBS_NAME; until [ -e @TMP@/a -a -e @TMP@/b ]; do sleep 0.05; done; echo clean",
		"settings.job": `{"stopping_wait_time": 60}`,
	}
	refs := []script.Ref{{Name: "a", Type: script.Continuous}, {Name: "b", Type: script.Continuous}}
	for _, ref := range refs {
		r.deploy(ref, content)
	}
	r.lines("starts", 2)
	stop()
	for _, ref := range refs {
		r.want(r.text(r.log(ref), script.LevelStdout), "clean")
	}
}

func TestDisableFile(t *testing.T) {
	r := serving(t)
	r.deploy(daemon, files{"wrapper/run.sh": polite, "disable.job": ""})
	r.awaitStatus(daemon, script.Stopped)
	r.deploy(daemon, files{"wrapper/run.sh": polite})
	r.awaitStatus(daemon, script.Running)
}

func TestLastLineBeforeACrash(t *testing.T) {
	r := serving(t)
	r.deploy(daemon, files{"run.sh": "if mkdir @TMP@/once; then seq 100000; exit 7; fi 2> /dev/null\n" + polite})
	r.awaitLine(daemon, "Job failed due to exit code 7")
	r.wantIn(r.text(r.log(daemon)), "99999\n100000\nJob failed")
}

func TestContinuousLogDropsItsOldest(t *testing.T) {
	r := serving(t)
	r.deploy(daemon, files{"run.sh": `echo first; line=$(printf %010000d 0)
		until [ -e @TMP@/go ]; do yes $line | head -n 100; sleep 0.05; done; echo last` + "\n" + polite})
	log := r.log(daemon)
	r.until("it has printed more than is kept", func() bool {
		page, err := log.Read(r.ctx, 1<<40)
		r.check(err)
		return page.Size > 12<<20
	})
	r.write(r.tmp, files{"go": ""})
	r.awaitLine(daemon, "last")
	text := r.text(log)
	if strings.Contains(text, "first") || !strings.Contains(text[:100], "bytes of log left out") || len(text) > 11<<20 {
		t.Errorf("the log has %d bytes and begins %.100q", len(text), text)
	}
}

func TestCrashLoopBacksOffAndAlerts(t *testing.T) {
	r := newRig(t)
	r.serve(script.Config{Site: script.Site{MaxRestartWait: 1100 * time.Millisecond}})
	r.deploy(daemon, files{"run.sh": "exit 9"})
	var failed []*errand.Job
	r.until("a failure is raised", func() bool {
		page, err := r.jobs.Find(r.ctx, errand.Filter{States: []errand.State{errand.Failed}})
		r.check(err)
		failed = page.Jobs
		return len(failed) > 0
	})
	r.wantIn(failed[0].Error, `"Daemon" has failed 5 times in a row`, "exit code 9")
	r.wantIn(r.text(r.log(daemon)), "waiting for 1 seconds", "waiting for 1.1 seconds")
	r.awaitInfo(daemon, "it is a problem", func(i script.Info) bool { return strings.Contains(fmt.Sprint(i.Problems), "last with exit code 9") })
}
