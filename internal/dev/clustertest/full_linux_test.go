package clustertest

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store/sqlitestore"
)

// onSmallDisk returns a cluster on a SQLite file that has 16 MiB to itself.
func onSmallDisk(t *testing.T) *cluster {
	t.Parallel()
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"); err != nil {
		t.Skipf("a small disk takes the right to mount: %v", err)
	}
	t.Cleanup(func() {
		if err := syscall.Unmount(dir, syscall.MNT_DETACH); err != nil {
			t.Error(err)
		}
	})
	return newCluster(t, filepath.Join(dir, "errand.db"))
}

// fillDisk gives all but spare bytes of the free space to another file.
func (c *cluster) fillDisk(spare int64) (free func()) {
	c.t.Helper()
	ballast, err := os.CreateTemp(filepath.Dir(c.url), "ballast")
	c.check(err)
	defer ballast.Close()
	size, err := ballast.Write(make([]byte, 16<<20))
	if !errors.Is(err, syscall.ENOSPC) {
		c.t.Fatalf("filling the disk: %v", err)
	}
	c.check(ballast.Truncate(int64(size) - spare))
	return func() { c.check(os.Truncate(ballast.Name(), 0)) }
}

func (c *cluster) isIntact() {
	c.t.Helper()
	var verdict string
	c.check(c.Store().(*sqlitestore.Store).DB().QueryRowContext(c.ctx, "PRAGMA integrity_check").Scan(&verdict))
	if verdict != "ok" {
		c.t.Error(verdict)
	}
}

func TestServersRideOutAFullDisk(t *testing.T) {
	c := onSmallDisk(t)
	a, b := c.spawn(nodeConfig{Name: "a", Lease: shortLease}), c.spawn(nodeConfig{Name: "b", Lease: shortLease})
	servers := c.serverIDs(2)
	c.check(c.PauseQueue(c.ctx, "backlog"))
	stored := c.enqueueMany(4, held.With(none{}))
	c.await(started, anyJob, len(stored))

	free := c.fillDisk(1 << 20)
	for _, bytes := range []int{50 << 10, 0} {
		stored = append(stored, c.fillWith(paddedJob(bytes, errand.Queue("backlog")), "disk is full")...)
	}
	a.do(release)
	b.do(release)
	c.eventually("both servers say that their heartbeats find no room", func() bool {
		const complaint = `heartbeat" error="sqlite: the store is full`
		return strings.Contains(a.log(), complaint) && strings.Contains(b.log(), complaint)
	})
	pass(shortLease * 5 / 4)
	_, err := c.Enqueue(c.ctx, quick.With(none{}, errand.Unique("key")))
	c.wantFull(err, "disk is full")
	if n := c.count(); n != len(stored) {
		t.Errorf("%d jobs are stored and %d were acknowledged", n, len(stored))
	}

	free()
	c.check(c.ResumeQueue(c.ctx, "backlog"))
	c.enqueue(quick.With(none{}, errand.Unique("key")))
	c.eachRanOnce(len(stored) + 1)
	c.nobodyWasJudgedDead(servers)
	c.isIntact()
}

// The write-ahead log cannot grow here, so it must be used again from its start.
func TestTheSweepMakesRoomOnADiskThatOthersFilled(t *testing.T) {
	c := onSmallDisk(t)
	big := paddedJob(50 << 10)
	c.enqueueMany(20, big)
	_, err := c.Store().(*sqlitestore.Store).DB().ExecContext(c.ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
	c.check(err)
	c.fillDisk(512 << 10)

	c.serveQuietly(errand.ServerConfig{Retention: errand.Retention{Age: time.Millisecond}}, handleQuick)
	for range 3 {
		c.eventually("all is swept", func() bool { return c.count() == 0 })
		for range 15 {
			c.enqueue(big)
		}
	}
	c.isIntact()
}
