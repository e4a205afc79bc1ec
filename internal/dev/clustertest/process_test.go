//go:build unix

package clustertest

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/anystore"
	"github.com/errand/errand/store/sqlitestore"
)

// childEnv makes the test binary a node, with orders on stdin and events on stdout.
const childEnv = "CLUSTERTEST_NODE"

func childMain(configJSON string) error {
	var config nodeConfig
	if err := json.Unmarshal([]byte(configJSON), &config); err != nil {
		return err
	}
	s, err := anystore.Open(context.Background(), config.URL)
	if err != nil {
		return err
	}
	defer s.Close()
	orders := make(chan order)
	go func() {
		defer close(orders)
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			orders <- order(lines.Text())
		}
	}()
	return runNode(config, s, orders, func(e event) {
		line, _ := json.Marshal(e)
		fmt.Println(string(line))
	}, os.Stderr)
}

// node is a test's handle on a program, in a process of its own or in this one.
type node struct {
	c        *cluster
	name     string
	logs     *os.File
	send     func(order)
	hangUp   func()
	process  *os.Process
	answered atomic.Int32 // once when ready, and once for each order
	asked    int32
	exited   chan struct{}
	err      error
}

func (c *cluster) newNode(name string) *node {
	logs, err := os.Create(filepath.Join(c.t.TempDir(), "log"))
	c.check(err)
	n := &node{c: c, name: name, logs: logs, exited: make(chan struct{}), asked: 1}
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("the log of %s:\n%s", name, n.log())
		}
		_ = logs.Close()
	})
	return n
}

func (n *node) log() string {
	text, err := os.ReadFile(n.logs.Name())
	n.c.check(err)
	return string(text)
}

func (n *node) hear(e event) {
	if e.What == ready || e.What == obeyed {
		n.answered.Add(1)
	} else {
		n.c.record(e)
	}
}

// spawn starts a node as a process, and waits until it is ready.
func (c *cluster) spawn(config nodeConfig) *node {
	c.t.Helper()
	n := c.launch(config)
	n.awaitAnswers()
	return n
}

func (c *cluster) launch(config nodeConfig) *node {
	c.t.Helper()
	config.URL = cmp.Or(config.URL, c.url)
	configJSON, err := json.Marshal(config)
	c.check(err)
	self, err := os.Executable()
	c.check(err)
	n := c.newNode(config.Name)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), childEnv+"="+string(configJSON), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr = n.logs
	in, err := cmd.StdinPipe()
	c.check(err)
	out, err := cmd.StdoutPipe()
	c.check(err)
	c.check(cmd.Start())
	n.process = cmd.Process
	n.send = func(o order) { fmt.Fprintln(in, o) }
	n.hangUp = func() { _ = in.Close() }
	go func() {
		defer close(n.exited)
		for events := json.NewDecoder(out); ; {
			var e event
			if events.Decode(&e) != nil {
				break
			}
			n.hear(e)
		}
		n.err = cmd.Wait()
	}()
	c.t.Cleanup(func() {
		n.kill()
		if cmd.ProcessState.ExitCode() > 0 {
			c.t.Errorf("%s: %v", n.name, n.err)
		}
	})
	return n
}

// embed starts a node in this process, and waits until it is ready.
func (c *cluster) embed(config nodeConfig, s store.Store) *node {
	c.t.Helper()
	n, orders := c.newNode(config.Name), make(chan order, 1)
	n.send = func(o order) { orders <- o }
	n.hangUp = sync.OnceFunc(func() { close(orders) })
	go func() {
		defer close(n.exited)
		n.err = runNode(config, s, orders, n.hear, n.logs)
	}()
	c.t.Cleanup(func() {
		n.hangUp()
		<-n.exited
	})
	n.awaitAnswers()
	return n
}

func (n *node) gone() bool {
	select {
	case <-n.exited:
		return true
	default:
		return false
	}
}

func (n *node) awaitAnswers() {
	n.c.t.Helper()
	n.c.eventually(n.name+" answers", func() bool {
		if n.gone() {
			n.c.t.Fatalf("%s has ended: %v", n.name, n.err)
		}
		return n.answered.Load() == n.asked
	})
}

func (n *node) ask(o order) {
	n.asked++
	n.send(o)
}

func (n *node) do(o order) {
	n.c.t.Helper()
	n.ask(o)
	n.awaitAnswers()
}

func (n *node) stop() {
	n.c.t.Helper()
	n.hangUp()
	n.c.eventually(n.name+" has stopped", n.gone)
	n.c.check(n.err)
}

func (n *node) kill() {
	_ = n.process.Kill() // it may have ended
	<-n.exited
}

// freeze stops the process. On SQLite it picks a moment outside a write, since
// a frozen writer would be an outage for everyone.
func (n *node) freeze() {
	n.c.t.Helper()
	if _, ok := n.c.Store().(*sqlitestore.Store); ok {
		defer n.c.lockSQLite()()
	}
	n.c.check(n.process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(n.process.Pid, nil, syscall.WUNTRACED, nil)
	n.c.check(err)
}

func (n *node) thaw() { n.c.check(n.process.Signal(syscall.SIGCONT)) }

func (c *cluster) lockSQLite() (unlock func()) {
	c.t.Helper()
	tx, err := c.Store().(*sqlitestore.Store).DB().BeginTx(c.ctx, nil)
	c.check(err)
	return func() { c.check(tx.Rollback()) }
}
