//go:build unix

package main

import (
	"bufio"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_PROGRAM") != "" {
		main()
		return
	}
	m.Run()
}

func program(t *testing.T, args ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{"RUN_AS_PROGRAM=1", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + t.TempDir()}
	return cmd
}

func TestProgramReportsEachURLWhileOneHangs(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/hangs", "/slow":
			<-r.Context().Done()
		case "/broken":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/drops":
			panic(http.ErrAbortHandler)
		case "/moved":
			http.Redirect(w, r, "/fine", http.StatusFound)
		}
	}))
	t.Cleanup(server.Close)
	base := strings.Replace(server.URL, "//", "//user:secret@", 1)

	cmd := program(t, "--interval=20ms", "--timeout=1h", fmt.Sprintf("--urls=%[1]s/fine,%[1]s/moved,%[1]s/broken,%[1]s/drops", base))
	file := fmt.Sprintf("checks:\n- url: %[1]s/hangs\n- {url: %[1]s/slow, timeout: 5ms}\n", base)
	if err := os.WriteFile(filepath.Join(cmd.Dir, "appsettings.yaml"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}

	awaited := map[string]int{
		`INF up .*/fine status=200 latency=\S+s$`:                          3,
		`INF up .*/moved status=200 latency=\S+s$`:                         3,
		`WRN down .*/broken status=503 latency=\S+s$`:                      3,
		`WRN down .*/drops latency=\S+s error=`:                            3,
		`WRN down .*/slow latency=\S+s error=.*(no answer in 5ms|timeout)`: 3,
	}
	var console []string
	signalled := false
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		console = append(console, lines.Text())
		known := strings.Contains(lines.Text(), " INF host ")
		for pattern := range awaited {
			if regexp.MustCompile(pattern).MatchString(lines.Text()) {
				awaited[pattern]--
				known = true
			}
		}
		if !known || strings.Contains(lines.Text(), "secret") {
			t.Fatalf("unexpected line: %s", lines.Text())
		}
		if !signalled && slices.Max(slices.Collect(maps.Values(awaited))) <= 0 {
			signalled = cmd.Process.Signal(syscall.SIGTERM) == nil
		}
	}
	if err := cmd.Wait(); err != nil || !signalled {
		t.Fatalf("the program ended with %v after:\n%s", err, strings.Join(console, "\n"))
	}

	written, err := os.ReadFile(filepath.Join(cmd.Dir, "uptime.log"))
	inFile := strings.Split(strings.TrimSpace(string(written)), "\n")
	slices.Sort(inFile)
	slices.Sort(console)
	if err != nil || !slices.Equal(inFile, console) {
		t.Errorf("the file has %d lines and the console %d, or they differ: %v", len(inFile), len(console), err)
	}
}

func TestProgramRefusesToStart(t *testing.T) {
	for want, cmd := range map[string]*exec.Cmd{
		"nothing to check":                       program(t),
		`check 1: url "/health" must begin with`: program(t, "--urls=/health"),
		"checks.0.ulr: unknown key":              program(t, "--checks.0.ulr=x"),
	} {
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), want) {
			t.Errorf("%v with %q, want code 1 with %q", cmd.ProcessState, out, want)
		}
	}
}
