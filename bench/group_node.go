package main

import (
	"embed"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed node/package.json node/package-lock.json node/drain.js
var nodeFiles embed.FS

func init() {
	ours := drainWith(defaultWorkers, backlogSize).byErrand
	register(group{
		name: "node", order: 12, title: "Beside Graphile Worker and BullMQ", about: `Each is drain100. The peer is one Node process, whose start is not timed.

- graphile: Graphile Worker 0.17.3, with a concurrency of 24, a localQueue.size of 500 and a completeJobBatchDelay of 0. It keeps no history.
- bullmq: BullMQ 6.9.0, with a concurrency of 100.`,
		workloads: []workload{
			{name: "graphile", store: onPostgres, unit: perSecond, errand: ours, against: nodePeer("Graphile Worker"), target: times(1.4, 2)},
			{name: "bullmq", store: onRedis, unit: perSecond, errand: ours, against: nodePeer("BullMQ"), target: times(5, 10)},
		},
	})
}

// nodeOrders are what node/drain.js is told.
type nodeOrders struct {
	Peer, URL string
	Jobs      int
}

func nodePeer(name string) reference {
	return reference{name: name, peer: true, measure: func(t *trial) float64 {
		script, n := filepath.Join(t.installNodePeers(), "drain.js"), scaled(t.count(backlogSize), t.runner.peerScale)
		peer := startProcess(t, nodeOrders{name, t.storeURL(), n}, "NODE_ENV=production", "node", script)
		await("ready", peer)
		t.settle()
		return t.rate(n, func() { begin(peer) })
	}}
}

// installNodePeers returns a temporary folder with the script and the locked packages.
func (t *trial) installNodePeers() string {
	r := t.runner
	if r.nodeDir != "" {
		return r.nodeDir
	}
	if _, err := exec.LookPath("npm"); err != nil {
		t.Skipf("npm was not found; install Node.js 20 or later")
	}
	root := r.servers.tempDir()
	t.must(os.CopyFS(root, nodeFiles))
	install := exec.CommandContext(t.ctx, "npm", "ci", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund")
	install.Dir = filepath.Join(root, "node")
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("npm ci: %v: %s", err, out)
	}
	r.nodeDir = install.Dir
	return r.nodeDir
}
