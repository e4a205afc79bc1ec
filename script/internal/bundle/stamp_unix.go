//go:build unix && !darwin && !freebsd && !netbsd

package bundle

import (
	"io/fs"
	"syscall"
)

// changeStamp differs once a file has been rewritten or replaced, even by a tool
// that keeps its size and sets its time of modification back.
func changeStamp(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }
