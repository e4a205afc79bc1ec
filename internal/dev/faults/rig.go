//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store/anystore"
)

// After this long, a wait counts as a hang.
const patience = 3 * time.Minute

// settings describe a run.
type settings struct {
	Servers  int
	Store    string
	Seed     uint64
	Duration time.Duration
	Rate     int // Rate is in jobs a second.
	Lease    time.Duration
	Calm     time.Duration // Calm is the mean time between two faults on one server.
	Dir      string        // Dir holds the ledgers and logs.
	// Crowded says that the machine may starve a process for a whole lease, so that a
	// silence needs no fault to explain it. The silence itself must still be proved.
	Crowded bool
}

// rig is a store, the processes on it, and the harness's own ledger and client.
type rig struct {
	settings
	tb      testserver.TB
	ctx     context.Context
	backend backend
	ledger  *ledger
	tap     *tap
	client  *errand.Client
	environ []string // New processes get this environment.

	processes atomic.Int64
	release   atomic.Int64
	deploying sync.Mutex
}

func must(tb testserver.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("%v", err)
	}
}

func newRig(ctx context.Context, tb testserver.TB, s settings) *rig {
	r := &rig{settings: s, tb: tb, ctx: ctx, environ: os.Environ(), backend: startBackend(ctx, tb, s.Store, s.Dir)}
	opened, err := anystore.Open(ctx, r.backend.url)
	must(tb, err)
	tb.Cleanup(func() { _ = opened.Close() })
	r.ledger, err = createLedger(s.Dir, "harness", time.Now())
	must(tb, err)
	tb.Cleanup(func() { _ = r.ledger.file.Close() })
	r.tap = &tap{Store: opened, ledger: r.ledger}
	r.client = errand.NewClient(r.tap)
	return r
}

func (r *rig) complain(broken rule, format string, args ...any) {
	r.ledger.add(entry{Trouble: &trouble{broken, fmt.Sprintf(format, args...)}})
}

// await polls until done, and reports whether that came in time.
func (r *rig) await(done func() bool) bool {
	for began := time.Now(); !done(); wake.Sleep(r.ctx, 100*time.Millisecond) {
		must(r.tb, r.ctx.Err())
		if time.Since(began) > patience {
			return false
		}
	}
	return true
}

func (r *rig) history() *history {
	h := newHistory(r.settings)
	must(r.tb, readLedgers(r.Dir, h.add))
	return h
}

// node is a member of the cluster, whose process is replaced after a kill or a
// deploy. Only one goroutine may use it at a time.
type node struct {
	rig    *rig
	config nodeConfig
	proxy  *testserver.Proxy

	process *os.Process
	orders  io.WriteCloser
	killed  *atomic.Bool
	exited  chan struct{}
}

// addNode starts a process, with a route of its own to the store.
func (r *rig) addNode(as role) *node {
	n := &node{rig: r, config: nodeConfig{settings: r.settings, Role: as, Epoch: r.ledger.epoch}}
	n.config.URL, n.proxy = r.backend.route(r.tb)
	n.start()
	r.tb.Cleanup(n.kill)
	return n
}

func (n *node) start() {
	r := n.rig
	n.config.Number = int(r.processes.Add(1))
	config, err := json.Marshal(n.config)
	must(r.tb, err)
	self, err := os.Executable()
	must(r.tb, err)
	name := n.config.name()
	logs, err := os.Create(filepath.Join(r.Dir, name+".log"))
	must(r.tb, err)
	defer logs.Close()

	cmd := exec.Command(self)
	cmd.Env = append(slices.Clip(r.environ), nodeEnv+"="+string(config), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr = logs
	// If the harness dies, the kernel hangs up on a frozen process in a group of its own.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	orders, err := cmd.StdinPipe()
	must(r.tb, err)
	must(r.tb, cmd.Start())
	killed, exited := new(atomic.Bool), make(chan struct{})
	n.process, n.orders, n.killed, n.exited = cmd.Process, orders, killed, exited
	go func() {
		defer close(exited)
		if err := cmd.Wait(); err != nil && !killed.Load() {
			text, _ := os.ReadFile(logs.Name()) // The log only adds detail.
			r.complain(noCrash, "%s ended with %v:\n%s", name, err, text[max(0, len(text)-4000):])
		}
	}()
}

// A process that cannot be told or signalled has crashed, which start reports.

func (n *node) tell(o order) {
	o.Release = n.config.Release
	_ = json.NewEncoder(n.orders).Encode(o)
}

func (n *node) signal(s syscall.Signal) { _ = n.process.Signal(s) }

func (n *node) kill() {
	n.killed.Store(true)
	n.signal(syscall.SIGKILL)
	<-n.exited
}

// stop asks for an orderly end, and waits for it.
func (n *node) stop() {
	_ = n.orders.Close()
	select {
	case <-n.exited:
	case <-time.After(patience):
		n.signal(syscall.SIGQUIT) // This crashes it, with every goroutine's stack in the log.
		<-n.exited
	}
}

func stopAll(nodes []*node) {
	var all sync.WaitGroup
	for _, n := range nodes {
		all.Go(n.stop)
	}
	all.Wait()
}
