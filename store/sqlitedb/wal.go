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
	if walSize(file) <= walLimit {
		return
	}
	for time.Since(now) < walPatience {
		var blocked, frames, copied int
		if err := c.row("PRAGMA main.wal_checkpoint(TRUNCATE)", nil, &blocked, &frames, &copied); err == nil && blocked == 0 {
			return
		}
		time.Sleep(retryWait)
	}
	g.nextLook = time.Now().Add(walRest)
}

func walSize(file string) int64 {
	info, err := os.Stat(file + "-wal")
	if file == "" || err != nil {
		return 0
	}
	return info.Size()
}
