//go:build !windows

package machine

import (
	"errors"
	"os"
	"syscall"
)

func exists(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return true
	}
	defer process.Release() //nolint:errcheck // it only closes a handle
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
