package main

import (
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// A ledger records what happened to each job. It is a file that the parent and all
// its children map into memory, so that keeping it costs no message and no system call.
type ledger struct {
	*totals
	jobs []entry // by the UserID of a job's arguments
}

type totals struct{ commits, conflicts atomic.Int64 }

type entry struct {
	attempts atomic.Int64
	// These are when Enqueue was called, when it returned, and when the handler began.
	called, returned, started moment
}

// A moment is a reading of the wall clock, which processes have in common.
type moment struct{ nanoseconds atomic.Int64 }

func (m *moment) mark()           { m.nanoseconds.Store(time.Now().UnixNano()) }
func (m *moment) time() time.Time { return time.Unix(0, m.nanoseconds.Load()) }

// openLedger creates the file if need be.
func openLedger(t *trial, path string, jobs int) ledger {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	t.must(err)
	defer file.Close()
	const header = unsafe.Sizeof(totals{})
	size := int(header) + jobs*int(unsafe.Sizeof(entry{}))
	t.must(file.Truncate(int64(size)))
	memory, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	t.must(err)
	t.Cleanup(func() { t.must(syscall.Munmap(memory)) })
	l := ledger{totals: (*totals)(unsafe.Pointer(&memory[0]))}
	if jobs > 0 {
		l.jobs = unsafe.Slice((*entry)(unsafe.Pointer(&memory[header])), jobs)
	}
	return l
}

func (l ledger) recordAttempt(a args) {
	l.jobs[a.UserID].started.mark()
	l.jobs[a.UserID].attempts.Add(1)
}

// starts returns when the jobs that ran began, in order.
func (l ledger) starts() (times []time.Time) {
	for i := range l.jobs {
		if l.jobs[i].attempts.Load() > 0 {
			times = append(times, l.jobs[i].started.time())
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

func (e *entry) pickupTime() time.Duration  { return e.started.time().Sub(e.called.time()) }
func (e *entry) enqueueTime() time.Duration { return e.returned.time().Sub(e.called.time()) }

// latencies leaves out the first quarter of the jobs, during which connections are opened.
func latencies(jobs []entry, of func(*entry) time.Duration) (taken []time.Duration) {
	for i := len(jobs) / 4; i < len(jobs); i++ {
		taken = append(taken, of(&jobs[i]))
	}
	return taken
}
