package sqlitestore_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlitestore"
)

const (
	roleVariable = "SQLITESTORE_TEST_ROLE"
	batchSize    = 50
)

// roles are what a child process can do. Each line that it prints reports a commit.
var roles = map[string]func(context.Context, *sqlitestore.Store) error{
	"insert once": insertBatch,
	"insert forever": func(ctx context.Context, s *sqlitestore.Store) error {
		for {
			if err := insertBatch(ctx, s); err != nil {
				return err
			}
		}
	},
	"drain": func(ctx context.Context, s *sqlitestore.Store) (err error) {
		var running []store.Job
		for {
			if running, err = finishAndClaim(ctx, s, running, 10, lane.Kind); err != nil || len(running) == 0 {
				return err
			}
			for _, j := range running {
				fmt.Printf("%x\n", j.ID)
			}
		}
	},
}

func insertBatch(ctx context.Context, s *sqlitestore.Store) error {
	err := s.Insert(ctx, newJobs(batchSize))
	if err == nil {
		fmt.Println("stored")
	}
	return err
}

// runChild waits for its input to close, so that several can start at one moment.
func runChild(role, path string) (exitCode int) {
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	s, err := sqlitestore.Open(context.Background(), path)
	if err == nil {
		defer s.Close()
		err = roles[role](context.Background(), s)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

type child struct {
	*exec.Cmd
	lines *bufio.Scanner
}

func startChildren(t *testing.T, n int, role, path string) (children []child) {
	self, err := os.Executable()
	must(t, err)
	for range n {
		cmd := exec.CommandContext(t.Context(), self, path)
		cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0"), os.Stderr
		in, err := cmd.StdinPipe()
		must(t, err)
		defer in.Close()
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		c := child{cmd, bufio.NewScanner(out)}
		c.awaitLine(t)
		children = append(children, c)
	}
	return children
}

func (c child) awaitLine(t *testing.T) {
	t.Helper()
	if !c.lines.Scan() {
		t.Fatalf("the child ended: %v", c.Wait())
	}
}

func (c child) rest() (lines []string) {
	for c.lines.Scan() {
		lines = append(lines, c.lines.Text())
	}
	return lines
}

func TestProcessesOpenANewFileAtOnce(t *testing.T) {
	for range 3 {
		path := newPath(t)
		for _, c := range startChildren(t, 6, "insert once", path) {
			c.rest()
			must(t, c.Wait())
		}
		wantCount(t, open(t, path), store.Enqueued, 6*batchSize)
		wantPrivate(t, path)
	}
}

func TestProcessesClaimEachJobOnce(t *testing.T) {
	const jobs = 1000
	path := newPath(t)
	s := open(t, path)
	must(t, s.Insert(t.Context(), newJobs(jobs)))
	claimed := map[string]bool{}
	for _, c := range startChildren(t, 3, "drain", path) {
		for _, id := range c.rest() {
			if claimed[id] {
				t.Errorf("%s was claimed twice", id)
			}
			claimed[id] = true
		}
		must(t, c.Wait())
	}
	if len(claimed) != jobs {
		t.Errorf("%d jobs were claimed, want %d", len(claimed), jobs)
	}
	wantCount(t, s, done, jobs)
}

func TestKilledProcessLosesNoCommit(t *testing.T) {
	path := newPath(t)
	stored := 0
	for round := range 5 {
		c := startChildren(t, 1, "insert forever", path)[0]
		reported := 1 + round*5
		for range reported {
			c.awaitLine(t)
		}
		must(t, c.Process.Kill())
		reported += len(c.rest())

		s := open(t, path)
		wantIntact(t, s)
		var rows int
		must(t, s.DB().QueryRow("SELECT count(*) FROM errand_jobs").Scan(&rows))
		wantCount(t, s, store.Enqueued, rows)
		if added := rows - stored; added != reported*batchSize && added != (reported+1)*batchSize {
			t.Fatalf("%d jobs were added by %d reported commits of %d", added, reported, batchSize)
		}
		stored = rows
		must(t, s.Close())
	}
}

func TestHeartbeatsGetPastABusyProcess(t *testing.T) {
	path := newPath(t)
	c := startChildren(t, 1, "insert forever", path)[0]
	s := open(t, path)
	for range 5 {
		c.awaitLine(t)
		beat, err := s.Records(t.Context(), []string{"beat"})
		must(t, err)
		must(t, s.Commit(t.Context(), store.Change{PutRecords: beat}))
	}
}
