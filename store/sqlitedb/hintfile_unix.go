//go:build unix

package sqlitedb

import (
	"io/fs"
	"os"
	"syscall"
)

const noFollow = syscall.O_NOFOLLOW

// copyOwner gives file the owner and group of model, if this process may.
// Otherwise one command run as root would shut the servers out of the file.
func copyOwner(file *os.File, model fs.FileInfo) {
	if stat, ok := model.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(-1, int(stat.Gid))
		_ = file.Chown(int(stat.Uid), -1)
	}
}
