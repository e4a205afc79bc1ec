//go:build unix

package script_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/cron"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/script"
)

const yearly = `{"schedule": "0 0 0 1 1 *"}`

func (r *rig) history(ref script.Ref) []script.Run {
	r.t.Helper()
	runs, err := r.History(r.ctx, ref, 0)
	r.check(err)
	return runs
}

func TestScheduleHasOneOwner(t *testing.T) {
	t.Parallel()
	teststore.Each(t, teststore.All, func(t *testing.T, url string) {
		r := rigOn(t, teststore.Open(t, url))
		r.deploy(job, files{"run.sh": "cat settings.job", "settings.job": "{\n  // at new year\n  \"schedule\": \"0 0 0 1 1 *\", \"timeout\": 90\n}"})
		edited := r.info(job).Schedule.Schedule
		edited.Spec = "@daily"
		r.wantError(r.jobs.SetSchedule(r.ctx, edited), errand.ErrState, "settings.job of triggered/job")
		r.wantError(r.jobs.DeleteSchedule(r.ctx, job.Kind()), errand.ErrState, "settings.job of triggered/job")

		change := script.SettingsChange{Schedule: new("0 30 2 1 1 *"), Zone: new("Tokyo Standard Time"), Overlap: new(errand.OverlapQueue), Missed: new(errand.Missed(3))}
		for _, wantChanged := range []bool{true, false} {
			if d, err := r.ChangeSettings(r.ctx, job, change); err != nil || d.Changed != wantChanged {
				t.Errorf("changed is %t, %v", d.Changed, err)
			}
		}
		r.serve(script.Config{}) // which publishes every schedule again
		r.wantIn(r.output(job, ""), "// at new year", `"schedule": "0 30 2 1 1 *", "timeout": 90`, `"zone": "Tokyo Standard Time"`)
		s := r.info(job).Schedule
		r.want(fmt.Sprint(s.Next[0].Format("Jan 2 15:04 MST "), s.Overlap, s.Missed), "Jan 1 02:30 JST queue 3")

		for why, bad := range map[string]script.SettingsChange{
			"61": {Schedule: new("0 61 * * * *")}, "time zone": {Zone: new("Mars")}, "only a continuous": {Singleton: new(true)},
			"two zones": {Schedule: new("CRON_TZ=Europe/Paris 0 8 * * *")}, "at most 1000": {Missed: new(errand.Missed(1001))},
		} {
			_, err := r.ChangeSettings(r.ctx, job, bad)
			r.wantError(err, errand.ErrInvalid, why)
		}
		_, err := r.ChangeSettings(r.ctx, job, script.SettingsChange{Schedule: new("")})
		r.check(err)
		if info := r.info(job); info.Schedule != nil || info.Current.Settings.Timeout != 90*time.Second {
			t.Errorf("got %+v", info)
		}
	})
}

func TestWatchedFolderOwnsItsSettings(t *testing.T) {
	r := newRig(t)
	dir := t.TempDir()
	r.write(dir, files{"triggered/Job/run.sh": "", "triggered/Job/settings.job": yearly})
	r.serve(script.Config{WatchDir: dir})
	_, err := r.ChangeSettings(r.ctx, job, script.SettingsChange{Schedule: new("@daily")})
	r.wantError(err, errand.ErrState, "watched folder", dir)
	_, err = r.SetSettings(r.ctx, job, []byte("{}"))
	r.wantError(err, errand.ErrState, "watched folder", dir)
	r.check(r.Stop(r.ctx, job)) // a pause is no setting
}

func TestOwnerChangesThoughTheFilesDoNot(t *testing.T) {
	r := newRig(t)
	config := script.Config{WatchDir: t.TempDir()}
	r.write(config.WatchDir, files{"triggered/Job/run.sh": "", "triggered/Job/settings.job": yearly})
	upload := func() script.Deployment {
		d, err := r.Deploy(r.ctx, job, script.FromPath(config.WatchDir+"/triggered/Job"))
		r.check(err)
		return d
	}
	daily := script.SettingsChange{Schedule: new("@daily")}
	upload()
	for range 2 { // the second time, the folder has offered these files before
		stop := r.serve(config)
		_, err := r.ChangeSettings(r.ctx, job, daily)
		r.wantError(err, errand.ErrState, "watched folder")
		stop()
		if d := upload(); d.Changed || d.Folder != "" {
			t.Errorf("got %+v", d)
		}
	}
	_, err := r.ChangeSettings(r.ctx, job, daily)
	r.check(err)
}

func TestSettingsPushNoCodeOut(t *testing.T) {
	r := newRig(t)
	oldest := r.deploy(job, files{"run.sh": ""})
	for i := range 10 {
		r.deploy(job, files{"run.sh": fmt.Sprint("echo ", i)})
	}
	for i := range 3 {
		_, err := r.SetSettings(r.ctx, job, fmt.Appendf(nil, `{"retries": %d}`, i))
		r.check(err)
	}
	_, err := r.RollbackTo(r.ctx, job, oldest.Digest)
	r.check(err)
	r.want(fmt.Sprint(len(r.info(job).Earlier), len(r.keys("script/bundle/"))), "10 11")
}

func TestScheduleWithItsOwnZoneUnderASitesZone(t *testing.T) {
	r := newRig(t)
	r.serve(script.Config{Site: script.Site{Zone: "Asia/Tokyo"}})
	r.deploy(job, files{"run.sh": "date +%z", "settings.job": `{"schedule": "CRON_TZ=Asia/Kolkata 0 0 1 1 *"}`})
	r.want(r.info(job).Schedule.Next[0].Format("-0700"), r.output(job, ""))
}

func TestPauseOutlastsAVersionWithNoSchedule(t *testing.T) {
	r := newRig(t)
	scheduled := files{"run.sh": "", "settings.job": yearly}
	r.deploy(job, scheduled)
	r.check(r.Stop(r.ctx, job))
	r.deploy(job, files{"run.sh": "true"})
	_, err := r.Rollback(r.ctx, job)
	r.check(err)
	r.want(fmt.Sprint(r.info(job).Stopped), "true")

	// It does not outlast the script.
	r.deploy(job, files{"run.sh": "true"})
	r.check(r.Delete(r.ctx, job))
	r.deploy(job, scheduled)
	r.want(fmt.Sprint(r.info(job).Stopped), "false")
}

func TestTriggerDuringARunAddsOne(t *testing.T) {
	r := serving(t)
	d := r.deploy(job, files{"run.sh": "echo up\n" + awaitGo, "settings.job": yearly})
	first, err := r.Run(r.ctx, job, script.RunOptions{Arguments: `--month "3 4"`, Trigger: "Grace", RefuseIfBusy: true})
	r.check(err)
	r.awaitLine(job, "up")
	second, err := r.jobs.ActingAs("Ada").Trigger(r.ctx, job.Kind())
	r.check(err)
	info := r.info(job)
	r.want(fmt.Sprint(info.Status, " ", info.Going, info.Waiting), "Running 1 1")

	var got []string
	for _, run := range r.history(job) {
		got = append(got, fmt.Sprint(run.ID, run.Trigger, run.Scheduled, run.Arguments, run.Version))
	}
	r.want(strings.Join(got, "\n"), fmt.Sprint(second, "Triggered by Ada", false, "\n", first.String(), "Grace", false, `--month "3 4"`, d.Digest))
	r.write(r.tmp, files{"go": ""})
	run, out := r.wait(second)
	r.want(out+run.Version, "up"+d.Digest)
	r.want(string(r.info(job).Status), "Ready")
}

func TestOverlapAllowIsNeverBusy(t *testing.T) {
	r := newRig(t)
	r.deploy(job, files{"run.sh": "", "settings.job": `{"overlap": "allow"}`})
	for range 2 {
		_, err := r.Run(r.ctx, job, script.RunOptions{RefuseIfBusy: true})
		r.check(err)
	}
}

func TestScheduleRecordsWhoChangedTheScript(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{"run.sh": "", "settings.job": yearly})
	_, err := r.ActingAs("Ada").ChangeSettings(r.ctx, job, script.SettingsChange{Zone: new("Asia/Tokyo")})
	r.check(err)
	r.want(r.info(job).Schedule.ChangedBy, "Ada")
	_, err = r.ActingAs("Grace").Rollback(r.ctx, job)
	r.check(err)
	r.want(r.info(job).Schedule.ChangedBy, "Grace")
}

func TestOverlapChoices(t *testing.T) {
	t.Parallel()
	states := func(r *rig) (all []errand.State) {
		for _, run := range slices.Backward(r.history(job)) {
			all = append(all, run.State)
		}
		return all
	}
	for overlap, holds := range map[string]func(*rig, script.Info) bool{
		"skip":  func(_ *rig, i script.Info) bool { return len(i.Schedule.Skipped) > 1 && i.Going == 1 && i.Waiting == 0 },
		"queue": func(_ *rig, i script.Info) bool { return len(i.Schedule.Skipped) > 0 && i.Going == 1 && i.Waiting == 1 },
		"allow": func(_ *rig, i script.Info) bool { return len(i.Schedule.Skipped) == 0 && i.Going > 1 },
		"replace": func(r *rig, i script.Info) bool {
			return len(i.Schedule.Skipped) == 0 && i.Going == 1 && states(r)[0] == errand.Cancelled
		},
	} {
		t.Run(overlap, func(t *testing.T) {
			r := serving(t)
			r.deploy(job, files{"run.sh": awaitGo, "settings.job": `{"schedule": "* * * * * *", "signal_after": 0, "overlap": "` + overlap + `"}`})
			r.awaitInfo(job, "ticks overlap as they should", func(i script.Info) bool {
				i.Schedule.Skipped = slices.DeleteFunc(i.Schedule.Skipped, func(s errand.SkippedTick) bool { return strings.Contains(s.Reason, "missed") })
				return holds(r, i)
			})
		})
	}
}

func TestOneFileKeepsWhatItIsAskedTo(t *testing.T) {
	r := newRig(t)
	r.deploy(job, files{"run.sh": "", "settings.job": `{"schedule": "0 0 9 * * *", "zone": "Asia/Tokyo", "overlap": "queue", "retries": 2}`})
	deploy := func(text string, options script.DeployOptions) string {
		d, err := r.DeployWith(r.ctx, job, script.FromReader("run.sh", strings.NewReader(text)), options)
		r.check(err)
		return string(d.Settings.JSON)
	}
	r.want(deploy("1", script.DeployOptions{KeepSettings: true}), `{"schedule":"0 0 9 * * *","zone":"Asia/Tokyo","overlap":"queue","retries":2}`)
	r.want(deploy("2", script.DeployOptions{Change: script.SettingsChange{Schedule: new("0 0 8 * * *")}}), `{"schedule":"0 0 8 * * *","zone":"Asia/Tokyo","overlap":"queue"}`)
	r.want(r.info(job).Schedule.Next[0].Format("15:04 MST"), "08:00 JST")
	r.want(deploy("3", script.DeployOptions{}), `{}`)
}

func TestScheduleSettingMeansTheSame(t *testing.T) {
	r := newRig(t)
	r.deploy(job, files{"run.sh": ""})
	for spec, want := range map[string]string{
		"azure:0 0 9 1-7 * Mon": "0 0 9 1-7 * Mon", "azure: 0 9 * * *": "0 0 9 * * *", "0 8 * * MON": "0 0 8 * * MON", "@every 9000h": "@every 9000h",
		"0 22-2 1 1 *": "hangfire:0 0 22-2 1 1 *", "0 0 L * *": "hangfire:0 0 0 L * *", "unix:0 0 13 * FRI": "unix:0 0 13 * FRI",
		"0 0 * * 1/2": "hangfire:0 0 0 * * 1/2", "0 0 * * MON/3": "hangfire:0 0 0 * * MON/3", "0 0 * * 5/1": "hangfire:0 0 0 * * 5/1", "5/20 * * * *": "0 5/20 * * * *",
	} {
		text, err := script.ScheduleSetting(spec)
		r.check(err)
		r.want(text, want)
		_, err = r.ChangeSettings(r.ctx, job, script.SettingsChange{Schedule: &text})
		r.check(err)
		meant, err := cron.Parse(spec)
		r.check(err)
		ticks := r.info(job).Schedule.Next
		if next, _ := meant.Next(ticks[2]); !next.Equal(ticks[3]) {
			t.Errorf("%q ticks at %s after %s, and %q at %s", spec, next, ticks[2], text, ticks[3])
		}
	}
}

func TestRollbackToANamedVersion(t *testing.T) {
	t.Parallel()
	teststore.Each(t, teststore.All, func(t *testing.T, url string) {
		r := rigOn(t, teststore.Open(t, url))
		r.serve(script.Config{})
		good, broken := r.deploy(job, files{"run.sh": "echo good"}), r.deploy(job, files{"run.sh": "exit 1"})
		var seen script.Deployment
		for i := range 15 {
			var err error
			seen, err = r.SetSettings(r.ctx, job, fmt.Appendf(nil, `{"retries": %d}`, i))
			r.check(err)
		}
		r.want(seen.Amends, broken.Digest)
		r.want(fmt.Sprint(len(r.info(job).Earlier), len(r.keys("script/bundle/"))), "11 12")

		// Two admins who saw the same page both confirm.
		now, err := r.IfCurrent(seen.Digest).RollbackTo(r.ctx, job, strings.ToUpper(good.Digest[:6]))
		r.check(err)
		r.want(now.Digest, good.Digest)
		stale := r.IfCurrent(seen.Digest)
		_, err = stale.Rollback(r.ctx, job)
		r.wantError(err, errand.ErrState, good.Digest[:12], "rolled back")
		_, err = stale.ChangeSettings(r.ctx, job, script.SettingsChange{Schedule: new("@daily")})
		r.wantError(err, errand.ErrState, good.Digest[:12])
		_, err = stale.Deploy(r.ctx, job, r.zip(files{"run.sh": ""}))
		r.wantError(err, errand.ErrState, good.Digest[:12])
		r.wantError(stale.Delete(r.ctx, job), errand.ErrState, good.Digest[:12])
		r.want(r.output(job, ""), "good")

		for digest, class := range map[string]error{good.Digest: errand.ErrState, "abc": errand.ErrInvalid, "nothing": errand.ErrNotFound} {
			_, err = r.RollbackTo(r.ctx, job, digest)
			r.wantError(err, class)
		}

		// Content that is deployed again is kept once, and new code pushes out the oldest.
		r.deploy(job, files{"run.sh": "echo other"})
		r.deploy(job, files{"run.sh": "echo good"})
		r.want(fmt.Sprint(len(r.info(job).Earlier), len(r.keys("script/bundle/"))), "10 11")
		for i := range 11 {
			r.deploy(job, files{"run.sh": fmt.Sprint("echo ", i)})
		}
		_, err = r.RollbackTo(r.ctx, job, r.info(job).Earlier[9].Digest)
		r.check(err)
		r.want(r.output(job, ""), "0")
		r.check(r.Delete(r.ctx, job))
		r.want(fmt.Sprint(r.keys("script/bundle/")), "[]")
	})
}
