//go:build unix

package host

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const programVariable = "HOST_TEST_PROGRAM"

// TestMain turns the test binary into a program built on the host when asked.
func TestMain(m *testing.M) {
	if name := os.Getenv(programVariable); name != "" {
		if err := program(name).Run(context.Background()); err != nil {
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func program(name string) *Host {
	say := func(line string) { fmt.Println(line) }
	awaitTest := func() { _, _ = io.ReadAll(os.Stdin) }
	h := New()
	h.OnStarted(func(context.Context) { say("started") })
	h.OnStopping(func(context.Context) { say("stopping") })
	a, b := &probe{name: "a", note: say}, &probe{name: "b", note: say}
	h.Add("a", a)
	h.Add("b", b)

	switch name {
	case "bad start":
		b.start = broken
	case "error":
		b.run = func(context.Context) error { awaitTest(); return errBroken }
	case "panic":
		b.run = func(context.Context) error { awaitTest(); panic("oh no") }
	case "stuck":
		b.run = func(context.Context) error { select {} }
	case "overstay":
		b.run = func(context.Context) error { select {} }
		h.ShutdownTimeout = 1
	case "busy":
		queue := &WorkQueue{Workers: 1}
		web := HTTP(&http.Server{Addr: "127.0.0.1:0", Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, queue.Enqueue(r.Context(), func(ctx context.Context) error {
				awaitTest()
				fmt.Println("work", r.URL.Path, ctx.Err())
				return nil
			}))
		})})
		h.Add("work", Func(func(ctx context.Context) error {
			context.AfterFunc(ctx, func() { say("draining") })
			return queue.Run(ctx)
		}))
		h.Add("web", web)
		h.OnStarted(func(context.Context) { say(web.Addr().String()) })
	}
	return h
}

type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout *bufio.Scanner
	stderr strings.Builder
}

func startProcess(t *testing.T, name string, env ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), os.Args[0])}
	p.cmd.Env = append(os.Environ(), programVariable+"="+name, "GORACE=atexit_sleep_ms=0", "NOTIFY_SOCKET=", "WATCHDOG_USEC=", "WATCHDOG_PID=")
	p.cmd.Env = append(p.cmd.Env, env...)
	p.cmd.Stderr = &p.stderr
	stdout, err := p.cmd.StdoutPipe()
	p.must(err)
	p.stdout = bufio.NewScanner(stdout)
	p.stdin, err = p.cmd.StdinPipe()
	p.must(err)
	p.must(p.cmd.Start())
	return p
}

func (p *process) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) signal(s os.Signal) { p.must(p.cmd.Process.Signal(s)) }

func (p *process) line() string {
	p.stdout.Scan()
	return p.stdout.Text()
}

func (p *process) expect(lines ...string) {
	p.t.Helper()
	for _, want := range lines {
		if got := p.line(); got != want {
			p.t.Fatalf("the program printed %q, want %q", got, want)
		}
	}
}

func (p *process) expectExit(code int, logged ...string) {
	p.t.Helper()
	_ = p.cmd.Wait() // the exit code says it all
	missing := slices.ContainsFunc(logged, func(part string) bool { return !strings.Contains(p.stderr.String(), part) })
	if got := p.cmd.ProcessState.ExitCode(); got != code || missing {
		p.t.Errorf("exit code %d, want %d and %q in the log:\n%s", got, code, logged, &p.stderr)
	}
}

func TestProcessStopsInOrderOnASignal(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		p := startProcess(t, "plain")
		p.expect("a start", "b start", "started")
		p.signal(signal)
		p.expect("stopping", "b ran", "b stop", "a ran", "a stop")
		p.expectExit(0, "signal: "+signal.String())
	}
}

func TestProcessFailsWithItsService(t *testing.T) {
	for name, logged := range map[string]string{"error": "service=b error=broken", "panic": `service=b error="panic: oh no"`} {
		p := startProcess(t, name)
		p.expect("a start", "b start", "started")
		p.must(p.stdin.Close())
		p.expect("b ran", "stopping", "b stop", "a ran", "a stop")
		p.expectExit(1, logged)
	}
}

func TestProcessFailsToStart(t *testing.T) {
	p := startProcess(t, "bad start")
	p.expect("a start", "b start", "a ran", "a stop")
	p.expectExit(1, "service failed to start service=b")
}

func TestProcessNamesAServiceThatOverstays(t *testing.T) {
	p := startProcess(t, "overstay")
	p.expect("a start", "b start", "started")
	p.signal(syscall.SIGTERM)
	p.expectExit(1, "service did not stop service=b")
}

func TestProcessEndsOnASecondSignal(t *testing.T) {
	p := startProcess(t, "stuck")
	p.expect("a start", "b start", "started")
	p.signal(syscall.SIGTERM)
	p.expect("stopping")
	p.signal(os.Interrupt)
	p.expectExit(1, `service=b error="a second signal`)
}

func TestProcessFinishesWorkInFlightAtSIGTERM(t *testing.T) {
	p := startProcess(t, "busy")
	p.expect("a start", "b start", "started")
	address := p.line()
	for _, path := range []string{"/1", "/2", "/3"} {
		if got := get(http.DefaultClient, "http://"+address+path); got != "<nil>" {
			t.Fatalf("Enqueue = %s", got)
		}
	}
	p.signal(syscall.SIGTERM)
	p.expect("stopping", "draining")
	p.must(p.stdin.Close())
	p.expect("work /1 <nil>", "work /2 <nil>", "work /3 <nil>", "b ran", "b stop", "a ran", "a stop")
	p.expectExit(0)
}

func TestProcessNotifiesSystemd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	if len(path) > 100 {
		t.Skip("the temporary folder's name is too long for a socket")
	}
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	receive := func() string {
		message := make([]byte, 100)
		n, _, err := socket.ReadFrom(message)
		if err != nil {
			t.Fatal(err)
		}
		return string(message[:n])
	}
	expectAmongPings := func(want string) {
		t.Helper()
		for pings := 0; want != "" || pings < 2; {
			switch got := receive(); got {
			case "WATCHDOG=1":
				pings++
			case want:
				want, pings = "", 0
			default:
				t.Fatalf("systemd got %q, want %q", got, want)
			}
		}
	}

	p := startProcess(t, "stuck", "NOTIFY_SOCKET="+path, "WATCHDOG_USEC=20000")
	expectAmongPings("READY=1")
	p.signal(syscall.SIGTERM)
	expectAmongPings("STOPPING=1")
	p.signal(os.Interrupt) // SIGTERM again so soon would count as an echo
	p.expectExit(1)
}

func TestProcessRunsThoughTheNotifySocketIsMissing(t *testing.T) {
	p := startProcess(t, "plain", "NOTIFY_SOCKET="+filepath.Join(t.TempDir(), "gone"))
	p.expect("a start", "b start", "started")
	p.signal(syscall.SIGTERM)
	p.expectExit(0, "cannot notify systemd")
}
