//go:build unix

package script_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

func (r *rig) awaitAbsent(ref script.Ref) {
	r.t.Helper()
	r.until(ref.String()+" is gone", func() bool {
		_, err := r.Get(r.ctx, ref)
		return errors.Is(err, errand.ErrNotFound)
	})
}

func TestWatchedFolder(t *testing.T) {
	r := newRig(t)
	dir := t.TempDir()
	r.write(dir, files{"triggered/Job/run.sh": "echo one", "continuous/empty/notes.txt": "", "triggered/.DS_Store": ""})
	stop := r.serve(script.Config{WatchDir: dir})
	r.want(r.output(job, ""), "one")
	r.wantIn(fmt.Sprint(r.info(script.Ref{Name: "empty"}).Problems), "no runnable script file")

	r.write(dir, files{"triggered/Job/settings.job": "{oops"})
	r.awaitInfo(job, "the mistake is shown", func(i script.Info) bool { return strings.Contains(fmt.Sprint(i.Problems), "line 1") })
	r.want(r.output(job, ""), "one")

	r.write(dir, files{"triggered/Job/run.sh": "echo two", "triggered/Job/settings.job": "{}", "triggered/other/run.sh": ""})
	r.awaitInfo(job, "it is deployed again", func(i script.Info) bool { return i.Previous != nil && len(i.Problems) == 0 })
	r.want(r.output(job, ""), "two")

	other := script.Ref{Name: "other"}
	r.awaitStatus(other, script.Ready)
	r.check(os.RemoveAll(filepath.Join(dir, "triggered/other")))
	r.awaitAbsent(other)

	stop()
	r.check(os.RemoveAll(filepath.Join(dir, "triggered")))
	r.serve(script.Config{WatchDir: dir})
	r.awaitAbsent(job)
}

func TestFoldersDoNotTakeTurns(t *testing.T) {
	r := newRig(t)
	a, b := script.Config{Name: "a", WatchDir: t.TempDir()}, script.Config{Name: "b", WatchDir: t.TempDir()}
	r.write(a.WatchDir, files{"triggered/Job/run.sh": "echo a", "triggered/own/run.sh": ""})
	r.write(b.WatchDir, files{"triggered/Job/run.sh": "echo b"})
	r.serve(a)()
	stopB := r.serve(b)
	r.serve(a)
	r.want(r.output(job, ""), "b")

	_, err := r.Rollback(r.ctx, job)
	r.check(err)
	stopB()
	r.serve(b)
	r.want(r.output(job, ""), "a")

	// A script stays while another server's folder has it.
	r.check(os.RemoveAll(filepath.Join(a.WatchDir, "triggered/Job")))
	r.check(os.RemoveAll(filepath.Join(a.WatchDir, "triggered/own")))
	r.awaitAbsent(script.Ref{Name: "own"})
	r.want(r.output(job, ""), "a")
	r.check(os.RemoveAll(filepath.Join(b.WatchDir, "triggered/Job")))
	r.awaitAbsent(job)
}

func TestUnreadableFolderKeepsItsScript(t *testing.T) {
	r := newRig(t)
	config := script.Config{WatchDir: t.TempDir()}
	r.write(config.WatchDir, files{"triggered/Job/run.sh": "echo kept"})
	r.serve(config)()

	// A link to itself cannot be read even by root.
	folder := filepath.Join(config.WatchDir, "triggered/Job")
	r.check(os.RemoveAll(folder))
	r.check(os.Symlink("Job", folder))
	r.serve(config)
	r.wantIn(fmt.Sprint(r.info(job).Problems), "cannot be deployed")
	r.want(r.output(job, ""), "kept")
}

func TestStraysInTheFolderGetAWarning(t *testing.T) {
	r := newRig(t)
	var log strings.Builder
	config := script.Config{Dir: t.TempDir(), WatchDir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(&log, nil))}
	r.write(config.WatchDir, files{"mine/run.sh": "", "triggered/lone.sh": "", "triggered/Job/run.sh": "", "README.md": "", ".git/HEAD": ""})
	runner, err := script.NewRunner(r.jobs, errand.NewServer(r.jobs, errand.ServerConfig{}), config)
	r.check(err)
	for range 2 {
		r.check(runner.Start(r.ctx))
	}
	r.wantIn(log.String(), "/mine ", "/triggered/lone.sh ")
	r.want(fmt.Sprint(strings.Count(log.String(), "not deployed")), "2")
}
