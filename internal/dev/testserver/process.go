package testserver

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// TB is the part of testing.TB that servers need. Fatalf and Skipf do not return.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// requireEnv names the variable that turns a missing program into a failure.
const requireEnv = "ERRAND_REQUIRE_SERVERS"

const startTimeout = 2 * time.Minute

// findProgram returns the path of a program, or ends the test with the command that installs it.
func findProgram(tb TB, name, install string) string {
	tb.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	for _, folder := range []string{"/usr/lib/postgresql/*/bin", "/usr/sbin"} {
		// Wine shows these folders to a Windows build, which cannot start what is in them.
		if paths, _ := filepath.Glob(filepath.Join(folder, name)); len(paths) > 0 && runtime.GOOS != "windows" {
			return paths[len(paths)-1]
		}
	}
	giveUp := tb.Skipf
	if os.Getenv(requireEnv) != "" {
		giveUp = tb.Fatalf
	}
	giveUp("%s was not found; install it with: %s", name, install)
	return ""
}

// freePort returns an unused loopback port. It lies below the range given to
// outgoing connections, so none of those takes it while its server is down.
func freePort(tb TB) int {
	tb.Helper()
	for range 100 {
		port := 10000 + rand.IntN(22000)
		if listener, err := net.Listen("tcp", loopback(port)); err == nil {
			must(tb, listener.Close())
			return port
		}
	}
	tb.Fatalf("found no free loopback port")
	return 0
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// serverDir returns a temporary folder that belongs to the servers' user.
func serverDir(tb TB) string {
	tb.Helper()
	dir, err := os.MkdirTemp("", "errand-server-")
	must(tb, err)
	tb.Cleanup(func() { must(tb, os.RemoveAll(dir)) })
	must(tb, giveToServerUser(dir))
	return dir
}

// writeFile writes a file that a server can read and rewrite, and returns its path.
func writeFile(tb TB, dir, name, text string) string {
	tb.Helper()
	path := filepath.Join(dir, name)
	must(tb, os.WriteFile(path, []byte(text), 0o600))
	must(tb, giveToServerUser(path))
	return path
}

func must(tb TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("test server: %v", err)
	}
}

// process is a server that can be stopped and started again. Its methods are
// for one goroutine at a time.
type process struct {
	tb      TB
	dir     string
	command []string
	// ready is what the server prints once it listens. Dialling the port is no test of that,
	// since it could reach someone else's server.
	ready string
	// These are SIGTERM and SIGKILL unless they are set.
	stopSignal, killSignal syscall.Signal

	running *os.Process
	exited  chan struct{}
}

// launch starts p for the first time and has it killed at cleanup.
func (p *process) launch(tb TB, dir, ready string, command ...string) {
	tb.Helper()
	p.tb, p.dir, p.ready, p.command = tb, dir, ready, command
	p.stopSignal, p.killSignal = cmp.Or(p.stopSignal, syscall.SIGTERM), cmp.Or(p.killSignal, syscall.SIGKILL)
	tb.Cleanup(p.Kill)
	p.Start()
}

// Start starts the server again, on the same port and with the same data, and
// returns once it is ready.
func (p *process) Start() {
	p.tb.Helper()
	if p.running != nil {
		return
	}
	log, err := os.Create(p.logPath())
	must(p.tb, err)
	defer log.Close()
	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, log, log
	must(p.tb, confine(cmd, p.killSignal))

	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The kernel signals the server when the thread that started it ends. The
		// thread is unlocked afterwards and lives on, since it may have started others.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The log says why it ended.
		}
	}()
	must(p.tb, <-started)
	p.running, p.exited = cmd.Process, exited
	p.awaitReady()
}

func (p *process) awaitReady() {
	p.tb.Helper()
	timeout := time.After(startTimeout)
	for !bytes.Contains(p.Log(), []byte(p.ready)) {
		select {
		case <-p.exited:
			p.tb.Fatalf("%s ended before it was ready:\n%s", p.command[0], p.Log())
		case <-timeout:
			p.tb.Fatalf("%s was not ready after %v:\n%s", p.command[0], startTimeout, p.Log())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Stop shuts the server down in good order and waits for its end.
func (p *process) Stop() { p.end(p.stopSignal) }

// Kill ends the server as a crash would and waits for its end.
func (p *process) Kill() { p.end(p.killSignal) }

func (p *process) end(signal syscall.Signal) {
	if p.running == nil {
		return
	}
	_ = p.running.Signal(signal) // This fails only if it has ended already.
	<-p.exited
	endChildren(p.running.Pid)
	p.running = nil
}

// Pid returns the process ID of the running server.
func (p *process) Pid() int { return p.running.Pid }

// Log returns what the server has printed since it last started.
func (p *process) Log() []byte {
	p.tb.Helper()
	text, err := os.ReadFile(p.logPath())
	must(p.tb, err)
	return text
}

func (p *process) logPath() string { return filepath.Join(p.dir, "server.log") }
