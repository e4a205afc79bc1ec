//go:build unix

package main

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

// A moment is the time since the run began, on the machine's clock.
type moment = time.Duration

// A serial is a producer's own name for a job, given before the job has an ID.
// A recurring job's serial is its tick, in microseconds since 1970.
type serial int64

// entry is one event in a ledger. Exactly one of its pointers is set.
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
	Duplicate bool // Another job holds the Unique key.
}

type callResult uint8

const (
	unanswered callResult = iota // The reply was lost, or the producer was killed.
	acknowledged
	refused
)

// start is a handler's beginning.
type start struct {
	Serial         serial
	Job            errand.ID
	Owner          store.ID // Owner is the ID that the server had at the claim.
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
	interrupted // Its context ended.
)

// outcome is an ended job, as it was written to the store or as it was just before it was erased.
type outcome struct {
	Serial    serial
	Job       errand.ID
	State     errand.State
	Claims    int
	Result    string
	Losses    int
	Succeeded int // Succeeded counts a batch's members.
}

// heartbeat is a heartbeat that the store acknowledged. Its entry has the time when it was sent.
type heartbeat struct{ Server store.ID }

// dismissal is a write, about to be sent, that removes a server's heartbeat.
type dismissal struct{ Server store.ID }

// trouble is a broken promise that the harness saw for itself.
type trouble struct {
	Rule rule
	Text string
}

const ledgerSuffix = ".ledger"

// ledger is the append-only file of one process. An entry has reached the kernel
// when add returns, so it outlasts a SIGKILL.
type ledger struct {
	epoch   time.Time
	file    *os.File
	encoder *gob.Encoder // It is safe for concurrent use, and does not buffer.
}

func createLedger(dir, process string, epoch time.Time) (*ledger, error) {
	file, err := os.OpenFile(filepath.Join(dir, process+ledgerSuffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	return &ledger{epoch.Round(0), file, gob.NewEncoder(file)}, err
}

func (l *ledger) now() moment { return time.Since(l.epoch) }

// add writes entries, with the present time for those that have none. A process
// that cannot keep its ledger must not go on.
func (l *ledger) add(entries ...entry) {
	now := l.now()
	for _, e := range entries {
		e.At = cmp.Or(e.At, now)
		if err := l.encoder.Encode(e); err != nil {
			log.Fatal(err)
		}
	}
}

// readLedgers passes each entry in dir, in order within its process.
func readLedgers(dir string, each func(process string, e entry)) error {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if process, isLedger := strings.CutSuffix(file.Name(), ledgerSuffix); isLedger && err == nil {
			err = readLedger(filepath.Join(dir, file.Name()), func(e entry) { each(process, e) })
		}
	}
	return err
}

func readLedger(path string, each func(entry)) error {
	data, err := os.ReadFile(path)
	for decoder := gob.NewDecoder(bytes.NewReader(data)); err == nil; {
		var e entry
		err = decoder.Decode(&e)
		if err == nil {
			each(e)
		}
	}
	// A kill can cut the last write short.
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}
