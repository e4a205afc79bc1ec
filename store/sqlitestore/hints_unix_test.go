//go:build linux || darwin

package sqlitestore_test

import (
	"os"
	"syscall"
	"testing"
)

func TestTheHintFileIsForTheUsersOfTheDatabase(t *testing.T) {
	path := newPath(t)
	must(t, open(t, path).Close())
	must(t, os.Chmod(path, 0o660))
	if os.Getuid() == 0 {
		must(t, os.Chown(path, 65534, 65534))
	}
	watch(open(t, path))
	var database, hints syscall.Stat_t
	must(t, syscall.Stat(path, &database))
	must(t, syscall.Stat(path+"-hints", &hints))
	if hints.Mode != database.Mode || hints.Uid != database.Uid || hints.Gid != database.Gid {
		t.Errorf("the hint file is %+v, and the database %+v", hints, database)
	}
}
