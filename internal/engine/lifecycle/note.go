package lifecycle

import (
	"fmt"
	"slices"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// These are the notes for busy gates and batches; package txn has the reasons.
//
// A note only ever gives something back or asks for it: a slot, a token, a position in a
// line, a member's end. So one that is folded late delays others, and breaks no limit and
// ends no batch early. Whatever takes from a gate, or adds to a batch, rewrites it.

// noted is the Ticket of a job whose arrival at a gate is still in a note.
const noted = -1

// The events at a gate.
const (
	arrived  = iota + 1
	released // a slot or a token, unused
	started  // a token, which turns into a start
)

// An entry is one event in a note. For a batch, the event is the state in which a member ended.
type entry struct {
	event uint8
	job   store.ID
	at    store.Time
}

func (e *entry) fields(c *codec.Codec) {
	codec.Number(c, 1, &e.event)
	codec.ID(c, 2, &e.job)
	codec.Number(c, 3, &e.at)
}

func (tx *Tx) note(class, target string, e entry) {
	var c codec.Codec
	codec.List(&c, 1, &[]entry{e}, (*entry).fields)
	tx.Note(class, target, c.Buf, tx.Now)
}

// takeNote deletes a note and returns its entries, as far as they can be read.
func (tx *Tx) takeNote(note store.Record) (entries []entry) {
	tx.AdoptRecords(note)
	tx.Record(note.Key).Delete()
	c := codec.Reader(note.Value)
	codec.List(&c, 1, &entries, (*entry).fields)
	return entries
}

// targetsOf returns, each once, the targets of the notes with the given keys.
func targetsOf(class string, keys []string) (targets []string) {
	for _, key := range keys {
		targets = append(targets, txn.NoteTarget(class, key))
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// gateIsBusy reports whether a gate gets notes. One that tx rewrites anyway does not.
func (tx *Tx) gateIsBusy(key string) bool { return tx.gates[key] == nil && tx.Busy(key) }

// batchIsBusy is gateIsBusy for a batch.
func (tx *Tx) batchIsBusy(id store.ID) bool {
	if batch := tx.Jobs[id]; id == job.None || batch != nil && (batch.Guarded || batch.Dirty) {
		return false
	}
	return tx.Busy(string(id[:]))
}

// arrivesByNote reports whether jobs must come to a gate by a note. They do also if the gate
// has other notes, in which may be a job that they would overtake. The first answer stands.
func (tx *Tx) arrivesByNote(key string) bool {
	byNote, decided := tx.byNote[key]
	if !decided {
		byNote = tx.Online() && (tx.gateIsBusy(key) || len(tx.Notes(keyspace.GateNote, key)) > 0)
		tx.decideArrivals(key, byNote)
	}
	return byNote
}

func (tx *Tx) decideArrivals(key string, byNote bool) {
	if tx.byNote == nil {
		tx.byNote = map[string]bool{}
	}
	tx.byNote[key] = byNote
}

// giveBack returns j's slot or token to a gate, as released or started.
func (tx *Tx) giveBack(key string, event uint8, j *job.Job) {
	e := entry{event: event, job: j.ID}
	if event == started {
		e.at = tx.Now
	}
	if tx.gateIsBusy(key) {
		tx.note(keyspace.GateNote, key, e)
	} else {
		tx.takeBack(tx.gate(key), e)
	}
}

// FoldGates applies their notes to the gates that some notes are for, as far as fits in tx.
func (tx *Tx) FoldGates(keys []string) {
	gates := targetsOf(keyspace.GateNote, keys)
	tx.LoadRecords(gates...)
	var arrivals []store.ID
	for _, note := range tx.Notes(keyspace.GateNote, gates...) {
		if len(arrivals) >= txn.Page {
			break
		}
		g := tx.gate(txn.NoteTarget(keyspace.GateNote, note.Key))
		tx.decideArrivals(g.key, false)
		for _, e := range tx.takeNote(note) {
			switch e.event {
			case arrived:
				arrivals = append(arrivals, e.job)
			case released, started:
				tx.takeBack(g, e)
			default:
				tx.Fail(fmt.Errorf("record %q: %w", note.Key, codec.ErrDamaged))
			}
		}
	}
	var pages []string
	for _, g := range tx.gates {
		pages = g.line.appendNextPages(pages, tx.room(g))
		if len(arrivals) > 0 {
			pages = g.line.appendLastPage(pages)
		}
	}
	tx.LoadRecords(pages...)
	needed := slices.Clone(arrivals)
	for _, g := range tx.gates {
		needed = g.line.appendNext(tx, needed, tx.room(g))
	}
	tx.LoadJobs(needed...)
	for _, id := range arrivals {
		// A job that has left since, as by a cancel, has left no note of that.
		if j := tx.Job(id); j != nil && j.Ticket == noted && tx.gates[waitsAt(j)] != nil {
			j.Ticket, j.Dirty = 0, true
			tx.ready(j, "")
		} else {
			tx.failIfDamaged(j)
		}
	}
}

// FoldBatches counts the ends in their notes into the batches that some notes are for.
func (tx *Tx) FoldBatches(keys []string) {
	targets := targetsOf(keyspace.BatchNote, keys)
	batches := make([]store.ID, len(targets))
	for i, target := range targets {
		batches[i] = keyspace.IDAtEnd(target)
	}
	tx.LoadJobs(batches...)
	for _, note := range tx.Notes(keyspace.BatchNote, targets...) {
		for _, e := range tx.takeNote(note) {
			tx.countInto(keyspace.IDAtEnd(txn.NoteTarget(keyspace.BatchNote, note.Key)), store.State(e.event), +1)
		}
	}
}
