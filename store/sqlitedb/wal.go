package sqlitedb

import (
	"errors"
	"os"
	"time"

	"github.com/errand/errand/store/internal/upkeep"
)

const (
	walLimit     = 64 << 20
	walAlarm     = 4 * walLimit
	walLookEvery = 100 * time.Millisecond
	// A reader that outlasts walPatience, such as a backup, is left in peace for walRest.
	walPatience = 250 * time.Millisecond
	walRest     = 2 * time.Second
)

// walTrimmer bounds the write-ahead log. SQLite starts the log afresh only at a
// moment when nobody reads from it, and overlapping readers never leave one.
type walTrimmer struct {
	nextLook time.Time
	task     *upkeep.Task
}

var (
	errReaders = errors.New("some program keeps a transaction open")
	errNoLog   = errors.New("the database has no write-ahead log")
)

// trim empties an overgrown log, holding up writers until its readers finish.
func (g *walTrimmer) trim(c *conn, file string) {
	now := time.Now()
	if now.Before(g.nextLook) {
		return
	}
	g.nextLook = now.Add(walLookEvery)
	var err error
	size := walSize(file)
	if size > walLimit {
		err = checkpoint(c, "TRUNCATE")
	}
	if err != nil {
		g.nextLook = time.Now().Add(walRest)
	}
	// A backup is a long reader too, so readers count only once the log is huge.
	if size > walAlarm || !errors.Is(err, errReaders) {
		g.task.Tried(explain(err))
	}
}

// checkpoint copies the whole log into the database, so that the
// next write can start it afresh. After RESTART that write needs no new space.
func checkpoint(c *conn, mode string) error {
	for start := time.Now(); time.Since(start) < walPatience; time.Sleep(retryWait) {
		var blocked, frames, copied int
		err := c.row("PRAGMA main.wal_checkpoint("+mode+")", nil, &blocked, &frames, &copied)
		switch {
		case blocked != 0 || locked(err):
		case err == nil && frames < 0:
			return errNoLog
		default:
			return err
		}
	}
	return errReaders
}

func walSize(file string) int64 {
	info, err := os.Stat(file + "-wal")
	if file == "" || err != nil {
		return 0
	}
	return info.Size()
}
