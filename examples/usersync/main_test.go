//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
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

// program takes the URL as an argument of its own so that no test uses the default.
func program(t *testing.T, url string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, append(args, "--url="+url)...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{"RUN_AS_PROGRAM=1", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + t.TempDir()}
	return cmd
}

func TestProgramOutlivesFailuresAndStopsCleanly(t *testing.T) {
	answers := make(chan string, 5)
	ten := strings.Join(people(10), ",")
	for _, body := range []string{"[" + ten + "]", "[" + ten + "]", "", "[{", "[" + person(11) + "," + ten + "]"} {
		answers <- body
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case body := <-answers:
			if body == "" {
				w.WriteHeader(http.StatusBadGateway)
			}
			_, _ = io.WriteString(w, body)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)

	cmd := program(t, server.URL, "--interval=1ms")
	const file = `{"Timeout": "01:00:00", "Logging": {"Format": "json", "Output": "stdout", "LogLevel": {"Default": "Warning", "sync": "Information"}}}`
	if err := os.WriteFile(filepath.Join(cmd.Dir, "appsettings.json"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd.Env = append(cmd.Env, "USERSYNC_DATABASE=people.db")
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}

	records := json.NewDecoder(stdout)
	for _, want := range []string{
		"sync started", "users found 10.", "sync finished 10.",
		"sync started", "users found 10.", "sync finished 0.",
		"sync started", "status 502",
		"sync started", "bad JSON",
		"sync started", "users found 11.", "sync finished 1.",
		"sync started",
	} {
		var r struct {
			Msg, Error   string
			Count, Added int
		}
		err := records.Decode(&r)
		if got := fmt.Sprintf("%s %d. %s", r.Msg, r.Count+r.Added, r.Error); err != nil || !strings.Contains(got, want) {
			t.Fatalf("logged %q, %v; want %q", got, err, want)
		}
	}
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
	wantRow(t, openDatabase(t, filepath.Join(cmd.Dir, "people.db")), rowCounts, "11 11 11 11")
}

func TestProgramRefusesToStart(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the program began to work") }))
	defer server.Close()
	for want, cmd := range map[string]*exec.Cmd{
		"http:// or https://":                program(t, "/users"),
		`interval: cannot use "soon"`:        program(t, server.URL, "--interval=soon"),
		`service "database" failed to start`: program(t, server.URL, "--database=no/such/folder.db"),
	} {
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), want) {
			t.Errorf("%v with %q, want code 1 with %q", cmd.ProcessState, out, want)
		}
	}
}
