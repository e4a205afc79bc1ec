//go:build unix

package process

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// terminate sends SIGTERM to the group, except the processes that pass its output on.
// Without them a script would die of SIGPIPE as it cleans up, and they end when their input does.
func (g *group) terminate() {
	if len(g.outputFilters()) == 0 {
		_ = syscall.Kill(-g.id, syscall.SIGTERM)
		return
	}
	// The group stands still meanwhile, so that no new process misses the signal.
	_ = syscall.Kill(-g.id, syscall.SIGSTOP)
	filters := g.outputFilters()
	for _, pid := range g.processes() {
		if !slices.Contains(filters, pid) {
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
	}
	_ = syscall.Kill(-g.id, syscall.SIGCONT)
}

// processes lists the group's processes. It finds none on a system without Linux's /proc.
func (g *group) processes() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if id, _ := unix.Getpgid(pid); id == g.id {
			pids = append(pids, pid)
		}
	}
	return pids
}

// outputFilters returns each tee that reads a pipe, and whatever reads the output of the first process or of another filter.
func (g *group) outputFilters() (filters []int) {
	others := slices.DeleteFunc(g.processes(), func(pid int) bool { return pid == g.id })
	outputs := []string{pipeOf(g.id, 1), pipeOf(g.id, 2)}
	for {
		i := slices.IndexFunc(others, func(pid int) bool {
			input := pipeOf(pid, 0)
			return input != "" && (slices.Contains(outputs, input) || isTee(pid))
		})
		if i < 0 {
			return filters
		}
		filters, outputs = append(filters, others[i]), append(outputs, pipeOf(others[i], 1))
		others = slices.Delete(others, i, i+1)
	}
}

// pipeOf returns the name of the pipe that a process has as a descriptor, if it has one.
func pipeOf(pid, descriptor int) string {
	name, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, descriptor))
	if !strings.HasPrefix(name, "pipe:") {
		return ""
	}
	return name
}

func isTee(pid int) bool {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return string(name) == "tee\n"
}
