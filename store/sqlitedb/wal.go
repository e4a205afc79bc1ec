package sqlitedb

import (
	"os"
	"time"
)

const (
	walLimit     = 64 << 20
	walLookEvery = 100 * time.Millisecond
	// A reader that outlasts walPatience, such as a backup, is left in peace for walRest.
	walPatience = 250 * time.Millisecond
	walRest     = 2 * time.Second
)

// walGuard bounds the write-ahead log. SQLite starts the log afresh only at a
// moment when nobody reads from it, and overlapping readers never leave one.
type walGuard struct{ nextLook time.Time }

// trim empties an overgrown log, holding up writers until its readers finish.
// A failure costs only space, and Check reports that.
func (g *walGuard) trim(c *conn, file string) {
	now := time.Now()
	if now.Before(g.nextLook) {
		return
	}
	g.nextLook = now.Add(walLookEvery)
	if walSize(file) > walLimit && !checkpoint(c, "TRUNCATE") {
		g.nextLook = time.Now().Add(walRest)
	}
}

// checkpoint copies the whole log into the database, and reports whether the
// next write can start it afresh. After RESTART that write needs no new space.
func checkpoint(c *conn, mode string) bool {
	for start := time.Now(); time.Since(start) < walPatience; time.Sleep(retryWait) {
		var blocked, frames, copied int
		err := c.row("PRAGMA main.wal_checkpoint("+mode+")", nil, &blocked, &frames, &copied)
		if blocked == 0 && !locked(err) {
			return err == nil && frames >= 0
		}
	}
	return false
}

func walSize(file string) int64 {
	info, err := os.Stat(file + "-wal")
	if file == "" || err != nil {
		return 0
	}
	return info.Size()
}
