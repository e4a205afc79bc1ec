//go:build unix

package clustertest

import (
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/dev/teststore"
)

// The load outlasts a lease, so a heartbeat that it kept from the lock would show.
func TestTwoProcessesKeepASQLiteFileBusyForLongerThanALease(t *testing.T) {
	onStores(t, []teststore.Backend{teststore.SQLite}, func(t *testing.T, c *cluster) {
		nodes := []*node{c.spawn(nodeConfig{Name: "a", Lease: shortLease}), c.spawn(nodeConfig{Name: "b", Lease: shortLease})}
		servers := c.serverIDs(2)
		// Half of a round's jobs have the keys of the round before.
		const half = producers * jobsPerProducer / 2
		jobs := 2 * half
		for end := time.Now().Add(shortLease * 5 / 4); time.Now().Before(end); jobs += 2 * half {
			for _, n := range nodes {
				n.ask(produce)
			}
			for _, n := range nodes {
				n.awaitAnswers()
			}
		}
		c.eachRanOnce(jobs)
		c.nobodyWasJudgedDead(servers)
		for _, n := range nodes {
			n.stop() // which reports any failed enqueue
			if log := n.log(); strings.Contains(log, "locked") || strings.Contains(log, "BUSY") {
				t.Errorf("%s met a busy error", n.name)
			}
		}
	})
}
