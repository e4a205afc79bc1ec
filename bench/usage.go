package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// procTick is the unit of the times in /proc.
const procTick = 10 * time.Millisecond

func (t *trial) needProc() {
	if runtime.GOOS != "linux" {
		t.Skipf("what other processes use is read from Linux's /proc")
	}
}

// procStat returns a process's parent, and the CPU time of itself and of its children
// that have ended. Both are zero if the process is gone.
func procStat(pid int) (parent int, cpu time.Duration) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The fields are counted from the end of the program's name, which may hold spaces.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 15 {
		return 0, 0
	}
	parent, _ = strconv.Atoi(fields[1])
	for _, field := range fields[11:15] {
		ticks, _ := strconv.Atoi(field)
		cpu += time.Duration(ticks) * procTick
	}
	return parent, cpu
}

// descendantsCPU returns the CPU time so far of all processes below this one:
// servers, producers and the store. Other work on the machine does not count.
func (t *trial) descendantsCPU() (total time.Duration) {
	t.needProc()
	dirs, err := filepath.Glob("/proc/[0-9]*")
	t.must(err)
	children, used := map[int][]int{}, map[int]time.Duration{}
	for _, dir := range dirs {
		pid, err := strconv.Atoi(filepath.Base(dir))
		t.must(err)
		parent, cpu := procStat(pid)
		children[parent], used[pid] = append(children[parent], pid), cpu
	}
	for left := children[os.Getpid()]; len(left) > 0; left = append(left[1:], children[left[0]]...) {
		total += used[left[0]]
	}
	return total
}

// usage is what a fleet's children had used by some time.
type usage struct {
	at        time.Time
	cpu       time.Duration
	bytesRead int64 // from sockets and files
}

func (f *fleet) usage() usage {
	f.t.needProc()
	u := usage{at: time.Now()}
	for _, child := range f.children {
		counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", child.pid))
		f.t.must(err)
		var read int64
		_, err = fmt.Sscanf(string(counters), "rchar: %d", &read)
		f.t.must(err)
		_, cpu := procStat(child.pid)
		u.cpu, u.bytesRead = u.cpu+cpu, u.bytesRead+read
	}
	return u
}
