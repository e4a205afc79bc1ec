//go:build unix

package script_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/script"
)

func TestLanguages(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ program, file, source string }{
		{"bash", "run.sh", `echo "$WEBJOBS_NAME|$1|$2|$(cat)"; echo oops >&2; exit 3`},
		{"python3", "run.py", "import os, sys\r\nprint(os.environ['WEBJOBS_NAME'], *sys.argv[1:], input(), sep='|')\r\nprint('oops', file=sys.stderr)\r\nsys.exit(3)"},
		{"node", "run.js", `console.log([process.env.WEBJOBS_NAME, ...process.argv.slice(2), require('fs').readFileSync(0, 'utf8').trim()].join('|')); console.error('oops'); process.exitCode = 3`},
		{"php", "run.php", `<?php echo getenv('WEBJOBS_NAME'), "|$argv[1]|$argv[2]|", fgets(STDIN); fwrite(STDERR, "oops"); exit(3);`},
	} {
		t.Run(c.file, func(t *testing.T) {
			need(t, c.program)
			r := serving(t)
			r.deploy(job, files{c.file: c.source})
			run, out := r.wait(r.start(job, `one "two words"`))
			r.want(out, `Job|one|two words|{"arguments":"one \"two words\""}`)
			r.wantIn(r.text(r.RunLog(run), script.LevelStderr), "oops")
			r.want(fmt.Sprint(run.State, " ", run.Error, " ", run.Exit.Code, run.Aborted, run.Attempts), "failed exit code 3 3 false 1")
		})
	}
}

func TestExplicitCommandAndExecutable(t *testing.T) {
	r := serving(t)
	for want, content := range map[string]files{
		"a b|x":     {"settings.job": `{"command": ["printf", "%s|%s", "a b"]}`},
		"other 1 x": {"run.sh": "echo run", "src/other.sh": `echo other "$@"`, "settings.job": `{"command": "src\\other.sh 1"}`},
		"itself x":  {"worker": "#!/bin/sh\r\necho itself \"$@\"\r\n"},
		"dash x":    {"-c.sh": `echo dash "$@"`},
	} {
		r.deploy(job, content)
		r.want(r.output(job, "x"), want)
	}
	r.deploy(job, files{"worker": "#!/no/such/interpreter\n"})
	if run, _ := r.wait(r.start(job, "")); !strings.Contains(run.Error, "could not be started") || run.Aborted || run.Exit != nil {
		t.Errorf("got %+v: %s", run, run.Error)
	}
}

func TestArgumentsMeetNoShell(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{"run.sh": `printf '<%s>' "$@"; echo; printf '%s\n' "$WEBJOBS_COMMAND_ARGUMENTS"`})
	for text, want := range map[string]string{
		"$(echo a);b | `c` * 'd e' $HOME": "<$(echo><a);b><|><`c`><*><'d><e'><$HOME>",
		`"a b c" d "" e`:                  `<a b c><d><><e>`,
		`a\\b d"e f"g h`:                  `<a\\b><de fg><h>`,
		`a\\\"b c\\\\"d e" "f""g" é\`:     `<a\"b><c\\d e><f"g><é\>`,
	} {
		r.want(r.output(job, text), want+"\n"+text)
	}
	_, err := r.Run(r.ctx, job, script.RunOptions{Arguments: "a\x00"})
	r.wantError(err, errand.ErrInvalid, "NUL")
}

func TestEnvironment(t *testing.T) {
	for _, name := range []string{"ERRAND_TOKEN", "ERRAND_STORE", "NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"} {
		t.Setenv(name, "hidden")
	}
	t.Setenv("INHERITED", "yes")
	r := rigOn(t, teststore.Open(t, "memory:"))
	r.serve(script.Config{})
	r.write(r.tmp, files{"secrets": "\ufeff# note\r\nexport PASSWORD='a $b #c'\r\nLEVEL = file\r\n"})
	r.deploy(job, files{
		"wrapper/run.sh":       `env; cd "$WEBJOBS_PATH" && ls; echo x >> "$WEBJOBS_DATA_PATH/runs"; cat "$WEBJOBS_DATA_PATH/runs"`,
		"wrapper/settings.job": `{"env": {"OWN": "1", "LEVEL": "bundle"}, "env_file": "@TMP@/secrets"}`,
	})
	r.output(job, "")
	run, out := r.wait(r.start(job, ""))
	r.wantIn(out+"\n", "INHERITED=yes\n", "OWN=1\n", "LEVEL=file\n", "PASSWORD=a $b #c\n", "WEBJOBS_TYPE=triggered\n", "ERRAND_TICK=\n",
		"WEBJOBS_RUN_ID="+run.WebJobsID+"\n", "ERRAND_JOB_ID="+run.ID.String(), "WEBSITE_TRIGGERED_JOB_RUNNING_Job=true\n", "\nwrapper\nx\nx\n")
	if strings.Contains(out, "=hidden") || !regexp.MustCompile(`^20\d{16}$`).MatchString(run.WebJobsID) {
		t.Errorf("the run's ID is %q, and the server's own variables may have leaked", run.WebJobsID)
	}

	r.write(r.tmp, files{"secrets": "just-a-password\n"})
	run, _ = r.wait(r.start(job, ""))
	if !strings.Contains(run.Error, "line 1") || strings.Contains(run.Error, "just-a-password") {
		t.Errorf("the error is %q", run.Error)
	}
}

func TestRunsTakeTurnsAcrossServers(t *testing.T) {
	r := serving(t)
	r.serve(script.Config{})
	r.deploy(job, files{"run.sh": "mkdir @TMP@/lock || exit 1\n" + awaitGo + "cat; rmdir @TMP@/lock"})
	var accepted atomic.Int32
	var racing sync.WaitGroup
	for range 8 {
		racing.Go(func() {
			if _, err := r.Run(r.ctx, job, script.RunOptions{RefuseIfBusy: true}); err == nil {
				accepted.Add(1)
			}
		})
	}
	racing.Wait()
	r.want(fmt.Sprint(accepted.Load()), "1")
	_, err := r.Run(r.ctx, job, script.RunOptions{RefuseIfBusy: true})
	r.wantError(err, script.ErrBusy)

	// Runs are ordinary jobs: members of a batch, and a continuation.
	request, err := r.jobs.RequestByName(r.ctx, "script:job", json.RawMessage(`{"id":1970670598291982290}`))
	r.check(err)
	batch := errand.NewBatch("all")
	for range 6 {
		batch.Add(request)
	}
	all, err := r.jobs.EnqueueBatch(r.ctx, batch)
	r.check(err)
	last, err := r.jobs.Enqueue(r.ctx, request.With(errand.After(all)))
	r.check(err)
	r.write(r.tmp, files{"go": ""})
	_, out := r.wait(last)
	r.want(out, `{"id":1970670598291982290}`)
}

func TestSchedule(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{"run.sh": `echo "$ERRAND_TICK"; [ -z "$1" ] || { echo > @TMP@/began; ` + awaitGo + "}", "settings.job": `{"schedule": "* * * * * *"}`})
	info := r.awaitInfo(job, "it has run", func(i script.Info) bool { return i.LastRun != nil })
	run, out := r.wait(info.LastRun.ID)
	r.want(out, run.Tick.UTC().Format(time.RFC3339))
	r.want(run.Trigger, "Schedule - * * * * * *")

	var byHand errand.ID
	r.until("a run by hand gets in", func() bool {
		var err error
		byHand, err = r.Run(r.ctx, job, script.RunOptions{Arguments: "hold", RefuseIfBusy: true})
		return err == nil
	})
	r.lines("began", 1)
	began := time.Now()
	r.awaitInfo(job, "a tick has given way to it", func(i script.Info) bool {
		return slices.ContainsFunc(i.Schedule.Skipped, func(s errand.SkippedTick) bool { return s.Tick.After(began) })
	})
	r.want(r.info(job).LastRun.ID.String(), byHand.String())
	r.check(r.Stop(r.ctx, job))
	r.write(r.tmp, files{"go": ""})
	r.wait(byHand)

	r.deploy(job, files{"run.sh": "", "settings.job": `{"schedule": "0 0 0 1 1 *"}`})
	if info := r.info(job); !info.Stopped || len(info.Schedule.Next) > 0 {
		t.Errorf("the pause did not survive a deploy: %+v", info.Schedule)
	}
	r.check(r.Start(r.ctx, job))
	r.want(r.info(job).Schedule.Next[0].Format("Jan 2 15:04 MST"), "Jan 1 00:00 UTC")
}

func TestSiteSettings(t *testing.T) {
	r := newRig(t)
	r.deploy(job, files{"run.sh": "", "settings.job": `{"schedule": "0 0 0 1 1 *"}`})
	r.deploy(daemon, files{"run.sh": polite})
	serve := func(env map[string]string) func() {
		return r.serve(script.Config{Site: script.SiteFromEnv(func(name string) string { return env[name] })})
	}

	stop := serve(map[string]string{"WEBJOBS_STOPPED": "True"})
	_, err := r.Run(r.ctx, job, script.RunOptions{})
	r.wantError(err, script.ErrAllStopped)
	r.awaitStatus(daemon, script.Stopped)
	stop()

	stop = serve(map[string]string{"WEBJOBS_DISABLE_SCHEDULE": "1", "WEBJOBS_HISTORY_SIZE": "2"})
	for range 3 {
		r.output(job, "")
	}
	r.awaitInfo(job, "the schedule is off", func(i script.Info) bool { return len(i.Schedule.Next) == 0 })
	if runs, err := r.History(r.ctx, job, 0); err != nil || len(runs) != 2 || runs[0].WebJobsID <= runs[1].WebJobsID {
		t.Errorf("the history is %+v, %v", runs, err)
	}
	stop()

	serve(map[string]string{"WEBSITE_TIME_ZONE": "tokyo standard time"})
	r.awaitInfo(job, "the schedule is in the site's zone", func(i script.Info) bool { return i.Schedule.Zone == "Asia/Tokyo" && len(i.Schedule.Next) > 0 })

	// A server that is told nothing changes nothing.
	serve(nil)()
	r.deploy(job, files{"run.sh": "date +%z", "settings.job": `{"schedule": "0 0 0 1 1 *"}`})
	r.want(r.info(job).Schedule.Zone+r.output(job, ""), "Asia/Tokyo+0900")
	r.want(fmt.Sprint(len(r.history(job))), "2")
}

func TestRetries(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{"run.sh": `echo $ERRAND_ATTEMPT; [ $ERRAND_ATTEMPT = 2 ]`, "settings.job": `{"retries": 1}`})
	r.want(r.output(job, ""), "1\n2")
}

func TestEveryEndLeavesNoProcess(t *testing.T) {
	t.Parallel()
	const hang = "sleep 600"
	for name, c := range map[string]struct {
		script, settings string
		act              func(r *rig, id errand.ID, stopServer func())
		state            errand.State
		why              string
		aborted          bool
	}{
		"exit":    {script: "exit 0", state: errand.Succeeded},
		"signal":  {script: "kill -KILL $$", state: errand.Failed, why: "signal SIGKILL"},
		"timeout": {script: hang, settings: `"timeout": 2`, state: errand.Failed, why: "timed out after 2s: the limit set by timeout in settings.job"},
		"idle":    {script: hang, settings: `"idle_timeout": "2s"`, state: errand.Failed, why: "printed nothing for 2s, the limit set by idle_timeout in settings.job"},
		"cancel": {script: hang, state: errand.Cancelled, aborted: true, act: func(r *rig, id errand.ID, _ func()) {
			r.check(r.jobs.Cancel(r.ctx, id))
		}},
		"shutdown": {script: hang, state: errand.Failed, why: "shut down", aborted: true, act: func(_ *rig, _ errand.ID, stop func()) { stop() }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			stop := r.serve(script.Config{})
			r.deploy(job, files{"run.sh": stubbornChild + c.script, "settings.job": `{"stopping_wait_time": 0, ` + c.settings + "}"})
			id := r.start(job, "")
			if c.act != nil {
				r.lines("pids", 1)
				c.act(r, id, stop)
			}
			run, _ := r.wait(id)
			if run.State != c.state || run.Aborted != c.aborted || run.Start.IsZero() || run.End.Before(run.Start) {
				t.Errorf("the run is %s: %+v", run.State, run)
			}
			r.wantIn(run.Error, c.why)
			pids, _ := os.ReadFile(filepath.Join(r.tmp, "pids")) // on a starved machine a limit may come first
			r.wantGone(strings.Fields(string(pids))...)
		})
	}
}

func TestDeleteStopsARun(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{"run.sh": stubbornChild + "wait", "settings.job": `{"stopping_wait_time": 0}`})
	r.start(job, "")
	pid := r.lines("pids", 1)[0]
	r.check(r.Delete(r.ctx, job))
	r.until("the child is gone", func() bool { return !alive(pid) })
}

func TestStopGivesFileThenSignalThenTime(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{
		// The wrapper dies of the signal at once, and its child must still get to clean up.
		"run.sh": "bash child.sh & wait",
		"child.sh": `trap '[ -s "$WEBJOBS_SHUTDOWN_FILE" ] && sleep 0.2 && echo cleaned; exit' TERM
			[ -d "$(dirname "$WEBJOBS_SHUTDOWN_FILE")" -a ! -e "$WEBJOBS_SHUTDOWN_FILE" ] && echo ready
			while :; do sleep 0.05; done`,
		"settings.job": `{"signal_after": 0, "stopping_wait_time": 100}`,
	})
	id := r.start(job, "")
	r.awaitLine(job, "ready") // and so output is live
	r.check(r.jobs.Cancel(r.ctx, id))
	_, out := r.wait(id)
	r.want(out, "ready\ncleaned")
}

func TestOutput(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{"run.sh": `head -c 65537 /dev/zero | tr '\0' x`})
	r.want(strings.ReplaceAll(r.output(job, ""), "\n", ""), strings.Repeat("x", 65537))

	r.deploy(job, files{"run.sh": "cat text", "text": "a\r\n\n\xff\x00b\n" + strings.Repeat("€", 20_000)})
	out := r.output(job, "")
	r.wantIn(out, "a\n\n\uFFFD\x00b\n€")
	r.want(fmt.Sprint(strings.Count(out, "€")), "20000")

	r.deploy(job, files{"run.sh": "echo first; yes $(printf %01000d 0) | head -n 15000; echo last"})
	run, out := r.wait(r.start(job, ""))
	if !strings.HasPrefix(out, "first\n") || !strings.HasSuffix(out, "\nlast") || len(out) > 11<<20 {
		t.Errorf("the log has %d bytes, from %.10q to %q", len(out), out, out[len(out)-10:])
	}
	r.wantIn(r.text(r.RunLog(run), script.LevelSystem, script.LevelStderr), "left out")
}

func TestOnlyAbleServersClaim(t *testing.T) {
	r := newRig(t)
	r.deploy(job, files{"run.sh": "", "settings.job": `{"host": "B", "stopping_wait_time": 300}`})
	r.wantIn(fmt.Sprint(r.info(job).Problems), "no server")
	r.serve(script.Config{Name: "a"})
	info := r.awaitStatus(job, script.Unable)
	r.wantIn(fmt.Sprint(info.Runnable, info.Problems), "false", `on a, it is for the host "B"`)
	id := r.start(job, "")
	r.serve(script.Config{Name: "b", StopBudget: 25 * time.Second})
	run, _ := r.wait(id)
	r.want(run.Server, "b")
	info = r.awaitStatus(job, script.Unable, script.Ready)
	r.wantIn(fmt.Sprint(info.Runnable, info.Problems), "true", "stopping_wait_time of 5m0s is more than the 25s")

	for why, content := range map[string]files{
		"needs no-such-program": {"settings.job": `{"command": "no-such-program"}`},
		"only on Windows":       {"run.cmd": ""},
		"env_file is missing":   {"run.sh": "", "settings.job": `{"env_file": "@TMP@/absent"}`},
	} {
		r.deploy(job, content)
		r.awaitInfo(job, why, func(i script.Info) bool { return !i.Runnable && strings.Contains(fmt.Sprint(i.Problems), why) })
	}
}

func TestCommands(t *testing.T) {
	r := newRig(t)
	r.serve(script.Config{Name: "plain"})
	r.serve(script.Config{Name: "declaring", Commands: []script.Command{
		{Name: "Greet", Run: `echo "$WORD $1" $(ls) | tr a-z A-Z; cat`, Dir: r.tmp, Env: map[string]string{"WORD": "hello"}, Stdin: new("given")},
		{Name: "tick", Run: "echo x >> ticks; until [ -e go ]; do sleep 0.05; done", Dir: r.tmp, Schedule: "@every 1s", Overlap: errand.OverlapAllow, Missed: errand.MissedSkip},
	}})
	r.lines("ticks", 2)
	r.write(r.tmp, files{"go": ""})
	greet := script.Ref{Name: "greet"}
	run, out := r.wait(r.start(greet, "$(id);"))
	r.want(out+" "+run.Server, "HELLO $(ID); GO TICKS\ngiven declaring")
	list, err := r.List(r.ctx)
	r.check(err)
	r.want(fmt.Sprint(len(list), list[0].Ref, list[0].Runnable, list[1].Schedule.Missed == errand.MissedSkip), "2 command/Greet true true")
	r.wantError(r.Delete(r.ctx, greet), errand.ErrState, "config")

	for why, commands := range map[string][]script.Command{
		"nothing to run": {{Name: "a"}},
		"two commands":   {{Name: "a", Run: "x"}, {Name: "A", Run: "x"}},
		"61":             {{Name: "a", Run: "x", Schedule: "61 * * * *"}},
		"time zone":      {{Name: "a", Run: "x", Zone: "nowhere"}},
	} {
		_, err := script.Config{Commands: commands}.Schedules()
		r.wantError(err, errand.ErrInvalid, why)
	}
}

func TestServerMustDeclareTheCommandsSchedules(t *testing.T) {
	r := newRig(t)
	config := script.Config{Dir: t.TempDir(), Logger: quiet, Commands: []script.Command{{Name: "vacuum", Run: "true", Schedule: "@daily"}}}
	start := func(schedules []errand.Schedule) error {
		runner, err := script.NewRunner(r.jobs, errand.NewServer(r.jobs, errand.ServerConfig{Schedules: schedules, Logger: quiet}), config)
		r.check(err)
		return runner.Start(r.ctx)
	}
	r.wantError(start(nil), errand.ErrInvalid, "command:vacuum", "Config.Schedules()")
	schedules, err := config.Schedules()
	r.check(err)
	r.check(start(schedules))
}

func TestRunWaitsThoughTheServerHasYetToNoticeItIsUnable(t *testing.T) {
	r := serving(t)
	r.write(r.tmp, files{"env": ""})
	r.deploy(job, files{"run.sh": "echo $WORD", "settings.job": `{"env_file": "@TMP@/env"}`})
	r.awaitStatus(job, script.Ready)
	r.check(os.Remove(filepath.Join(r.tmp, "env")))
	id := r.start(job, "")
	r.awaitInfo(job, "the run is put off", func(i script.Info) bool {
		return !i.Runnable || i.LastRun != nil && i.LastRun.State.Final()
	})
	r.write(r.tmp, files{"next": "WORD=back"})
	r.check(os.Rename(filepath.Join(r.tmp, "next"), filepath.Join(r.tmp, "env")))
	run, out := r.wait(id)
	r.want(fmt.Sprint(out, " ", run.Attempts), "back 1")
}

func TestCancelledRunIsLoggedAsAborted(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{"run.sh": "echo up >@TMP@/up; sleep 1000", "settings.job": `{"signal_after": 0}`})
	id := r.start(job, "")
	r.lines("up", 1)
	r.check(r.jobs.Cancel(r.ctx, id))
	r.until("the log tells of the end", func() bool {
		run, _ := r.wait(id)
		return strings.Contains(r.text(r.RunLog(run)), "Status changed to Aborted")
	})
}
