//go:build unix

package main

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

// A moment is the time since the run began, on the machine's clock.
type moment = time.Duration

// A serial is a producer's own name for a job, given before the job has an ID.
// That of a recurring job is its tick, in microseconds since 1970.
type serial int64

// entry is a line of a ledger. One of its pointers is set.
type entry struct {
	At moment

	Offer     *offer
	Answer    *answer
	Start     *start
	End       *end
	Outcome   *outcome
	Heartbeat *heartbeat
	Dismissal *dismissal
	Fault     *fault
	Trouble   *trouble
}

// offer is a call to enqueue that is about to be made.
type offer struct{ Jobs []plan }

// answer is what that call returned.
type answer struct {
	First     serial
	Result    callResult
	IDs       []errand.ID
	Duplicate bool // another job holds the Unique key
}

type callResult uint8

const (
	unanswered callResult = iota // the reply was lost, or the producer was killed
	acknowledged
	refused
)

// start is a handler's beginning.
type start struct {
	Serial         serial
	Job            errand.ID
	Owner          store.ID // the server's ID at the claim
	Claim, Attempt int
}

// end is a handler's return.
type end struct {
	Serial serial
	Claim  int
	Ending ending
}

type ending uint8

const (
	neverReturned ending = iota
	succeeded
	failed
	interrupted // its context ended
)

// outcome is an ended job as the store took it, or as read in order to erase it.
type outcome struct {
	Serial    serial
	Job       errand.ID
	State     errand.State
	Claims    int
	Result    string
	Losses    int
	Succeeded int // members of a batch
}

// heartbeat is one that the store acknowledged. Its entry has the time of sending.
type heartbeat struct{ Server store.ID }

// dismissal is a write, about to be sent, that removes a server's heartbeat.
type dismissal struct{ Server store.ID }

// trouble is a broken promise that the harness saw for itself.
type trouble struct {
	Rule rule
	Text string
}

const ledgerSuffix = ".ledger"

// ledger is the append-only file of one process. An entry is with the kernel
// when add returns, so it outlasts a SIGKILL.
type ledger struct {
	epoch time.Time

	mu      sync.Mutex
	file    *os.File
	pending bytes.Buffer
	encoder *gob.Encoder
}

func createLedger(dir, process string, epoch time.Time) (*ledger, error) {
	file, err := os.OpenFile(filepath.Join(dir, process+ledgerSuffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	l := &ledger{epoch: epoch.Round(0), file: file}
	l.encoder = gob.NewEncoder(&l.pending)
	return l, nil
}

func (l *ledger) now() moment { return time.Since(l.epoch) }

// add writes entries, with the present time for those that have none. A process
// that cannot keep its ledger must not go on.
func (l *ledger) add(entries ...entry) {
	if err := l.write(entries); err != nil {
		log.Fatal(err)
	}
}

func (l *ledger) write(entries []entry) error {
	now := l.now()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		if e.At == 0 {
			e.At = now
		}
		if err := l.encoder.Encode(e); err != nil {
			return err
		}
	}
	_, err := l.pending.WriteTo(l.file)
	return err
}

// readLedgers passes each entry in dir, in order within its process.
func readLedgers(dir string, each func(process string, e entry)) error {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if name := file.Name(); err == nil && filepath.Ext(name) == ledgerSuffix {
			process := name[:len(name)-len(ledgerSuffix)]
			err = readLedger(filepath.Join(dir, name), func(e entry) { each(process, e) })
		}
	}
	return err
}

func readLedger(path string, each func(entry)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for decoder := gob.NewDecoder(file); ; {
		var e entry
		switch err := decoder.Decode(&e); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF): // a kill can cut the last write short
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		}
		each(e)
	}
}
