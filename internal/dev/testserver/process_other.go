//go:build !linux

package testserver

import (
	"os/exec"
	"syscall"
)

// Elsewhere than on Linux, servers run as the current user and end at cleanup only.

func giveToServerUser(string) error { return nil }

func confine(*exec.Cmd, syscall.Signal) error { return nil }

func endChildren(int) {}
