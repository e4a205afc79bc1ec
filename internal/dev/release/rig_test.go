//go:build unix && slow

package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	module = "github.com/errand/errand"
	tag    = "v0.99.0"

	// patience only turns a hang into a failure.
	patience = 2 * time.Minute
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(text)
}

func wantText(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%.2000s", want, text)
		}
	}
}

// run runs a program in dir to its end, and returns all that it printed.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	text, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	return string(text)
}

// taggedClone clones the checkout's last commit, which leaves out uncommitted work.
func taggedClone(t *testing.T) (dir string) {
	t.Helper()
	checkout, err := filepath.Abs("../../..")
	check(t, err)
	// Looking at .git also makes go test forget a cached pass after a commit.
	if _, err := os.Stat(filepath.Join(checkout, ".git")); err != nil {
		t.Skip("needs a git checkout: ", err)
	}
	dir = t.TempDir()
	run(t, dir, "git", "clone", "--no-tags", "file://"+checkout, ".")
	run(t, dir, "git", "tag", "--no-sign", tag)
	return dir
}

// A process is a program that runs until it is interrupted.
type process struct {
	t       *testing.T
	cmd     *exec.Cmd
	lines   *bufio.Reader
	printed string
}

func start(t *testing.T, dir, program string, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	out, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // after interrupt it has been waited for
	})
	return &process{t: t, cmd: cmd, lines: bufio.NewReader(out)}
}

// await reads until the process has printed text, and returns the rest of that line.
func (p *process) await(text string) string {
	p.t.Helper()
	for {
		if _, after, found := strings.Cut(p.printed, text); found {
			rest, _, _ := strings.Cut(after, "\n")
			return rest
		}
		line, err := p.lines.ReadString('\n')
		if err != nil {
			p.t.Fatalf("%s did not print %q: %v\n%s", p.cmd, text, err, p.printed)
		}
		p.printed += line
	}
}

// interrupt presses Ctrl-C, and wants a clean exit.
func (p *process) interrupt() {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(syscall.SIGINT))
	rest, err := io.ReadAll(p.lines)
	check(p.t, err)
	if err := p.cmd.Wait(); err != nil {
		p.t.Fatalf("%s: %v\n%s%s", p.cmd, err, p.printed, rest)
	}
}
