package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// A folder is where a test runs the binary.
type folder struct {
	*testing.T
	path string
	env  []string
}

func newFolder(t *testing.T, env ...string) *folder {
	t.Parallel()
	return &folder{t, t.TempDir(), append(env, "GORACE=atexit_sleep_ms=0", "GOCOVERDIR="+t.TempDir())}
}

func (f *folder) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *folder) configure(format string, args ...any) {
	f.check(os.WriteFile(filepath.Join(f.path, "errand.yaml"), fmt.Appendf(nil, format, args...), 0o600))
}

// command finds errand where testscript.Main put it.
func (f *folder) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.Context(), "errand", args...)
	cmd.Dir, cmd.Env = f.path, f.env
	return cmd
}

func (f *folder) run(wantCode int, args ...string) string {
	f.Helper()
	cmd := f.command(args...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != wantCode {
		f.Fatalf("errand %q: %v, want code %d\n%s", args, err, wantCode, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *folder) contains(got string, wants ...string) {
	f.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			f.Errorf("no %q in:\n%s", want, got)
		}
	}
}

// A served is a running errand serve.
type served struct {
	*folder
	cmd  *exec.Cmd
	link *url.URL
	out  *bufio.Reader // standard output, after the link
	log  strings.Builder
}

func (f *folder) serve(flags ...string) *served {
	f.Helper()
	return f.start(f.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...))
}

func (f *folder) start(cmd *exec.Cmd) *served {
	f.Helper()
	s := &served{folder: f, cmd: cmd}
	s.cmd.Stderr = &s.log
	stdout, err := s.cmd.StdoutPipe()
	f.check(err)
	f.check(s.cmd.Start())
	f.Cleanup(func() { _ = s.cmd.Wait() }) // the test's context has killed it, if stop has not
	s.out = bufio.NewReader(stdout)
	line, err := s.out.ReadString('\n')
	if err != nil {
		f.Fatalf("serve ended with %v:\n%s", s.cmd.Wait(), &s.log)
	}
	_, link, _ := strings.Cut(strings.TrimSpace(line), ": ")
	s.link, err = url.Parse(link)
	f.check(err)
	return s
}

// token returns the one that serve made.
func (f *folder) token() string {
	f.Helper()
	text, err := os.ReadFile(filepath.Join(f.path, "errand.token"))
	f.check(err)
	return strings.TrimSpace(string(text))
}

func (s *served) request(wantStatus int, method, path, token, body string) string {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), method, "http://"+s.link.Host+path, strings.NewReader(body))
	s.check(err)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	s.check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.check(err)
	if response.StatusCode != wantStatus {
		s.Fatalf("%s %s: %s, want %d\n%s", method, path, response.Status, wantStatus, text)
	}
	return string(text)
}

func (f *folder) write(name, content string) {
	f.Helper()
	name = filepath.Join(f.path, name)
	f.check(os.MkdirAll(filepath.Dir(name), 0o700))
	f.check(os.WriteFile(name, []byte(content), 0o600))
}

// until repeats a command until it succeeds and prints a text, and returns all that it printed.
func (f *folder) until(want string, args ...string) string {
	f.Helper()
	for tick, giveUp := time.Tick(200*time.Millisecond), time.After(3*time.Minute); ; {
		out, err := f.command(args...).CombinedOutput()
		if err == nil && strings.Contains(string(out), want) {
			return string(out)
		}
		select {
		case <-tick:
		case <-giveUp:
			f.Fatalf("errand %q never printed %q, but last: %v\n%s", args, want, err, out)
		}
	}
}
