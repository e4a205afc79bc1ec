package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store/sqlitestore"
)

const asProgram = "QUICKSTART_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

func command(t *testing.T, dir string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), asProgram+"=1")
	return cmd
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runToEnd runs the program, which must print each type of job and the texts in more.
func runToEnd(t *testing.T, dir string, more ...string) {
	t.Helper()
	out, err := command(t, dir).CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	for _, want := range append(more, "fire-and-forget: packed", "delayed:", "recurring:", "continuation:", "All jobs are done") {
		if !strings.Contains(string(out), want) {
			t.Errorf("the output lacks %q:\n%s", want, out)
		}
	}
}

// orderJobs returns the states of the stored jobs, apart from the recurring ones.
func orderJobs(t *testing.T, dir string) map[errand.ID]errand.State {
	t.Helper()
	store, err := sqlitestore.Open(t.Context(), filepath.Join(dir, "errand.db"), sqlitestore.MustExist())
	check(t, err)
	defer store.Close()
	page, err := errand.NewClient(store).Find(t.Context(), errand.Filter{Kinds: []string{Pack.Name(), Invoice.Name(), Ship.Name()}})
	check(t, err)
	states := map[errand.ID]errand.State{}
	for _, job := range page.Jobs {
		states[job.ID] = job.State
	}
	return states
}

func TestEachCompleteRunIsANewRound(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runToEnd(t, dir, "new round")
	runToEnd(t, dir, "new round")
	if jobs := orderJobs(t, dir); len(jobs) != 6 {
		t.Errorf("two rounds left %v, want 6 jobs", jobs)
	}
}

func TestKilledMidwayItFinishesTheSameJobs(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cmd := command(t, dir)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.Contains(lines.Text(), "packing") {
			check(t, cmd.Process.Kill())
		}
	}
	if cmd.Wait() == nil {
		t.Fatal("the program ended before it was killed")
	}
	before := orderJobs(t, dir)

	runToEnd(t, dir, "Resuming", "lease")
	after := orderJobs(t, dir)
	if len(before) != 3 || len(after) != 3 {
		t.Fatalf("jobs went from %v to %v, want the same 3", before, after)
	}
	for id, was := range before {
		if was == errand.Succeeded || after[id] != errand.Succeeded {
			t.Errorf("job %s went from %s to %s", id, was, after[id])
		}
	}
}
