package lifecycle

import (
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

// entriesOf returns the entries of a note, as far as they can be read.
func entriesOf(note *txn.Record) (entries []entry) {
	c := codec.Reader(note.Value)
	codec.List(&c, 1, &entries, (*entry).fields)
	return entries
}

// takeNote deletes a note and returns its entries.
func (tx *Tx) takeNote(key string) []entry {
	note := tx.Record(key)
	defer note.Delete()
	return entriesOf(note)
}

// inOrder returns the notes to fold, given some that are due. Jobs must join a line in
// the order of their notes' keys, so a gate with an arrival has its first notes read.
func (tx *Tx) inOrder(due []string) (notes []string) {
	read, hasArrival := map[string]bool{}, func(e entry) bool { return e.event == arrived }
	for _, key := range due {
		switch gate := txn.NoteTarget(keyspace.GateNote, key); {
		case !slices.ContainsFunc(entriesOf(tx.Record(key)), hasArrival):
			notes = append(notes, key)
		case !read[gate] && len(read) < txn.Page/scanCost+1:
			read[gate] = true
			for _, r := range tx.Scan(keyspace.GateNote+gate+"/", "", txn.Page) {
				tx.AdoptRecords(r)
				notes = append(notes, r.Key)
			}
		}
	}
	slices.Sort(notes)
	return slices.Compact(notes)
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

// arrivesByNote reports whether a job must come to a gate by a note: also if the gate has
// other notes, in which may be a job that it would overtake.
func (tx *Tx) arrivesByNote(key string) bool {
	const enough = 100 // With so many, any gate may have one.
	if tx.gates[key] != nil || tx.Busy(key) {
		return tx.gates[key] == nil
	}
	if tx.gateNotes == nil {
		tx.gateNotes = append(tx.Scan(keyspace.GateNote, "", enough), store.Record{})
	}
	return len(tx.gateNotes) > enough || slices.ContainsFunc(tx.gateNotes, func(r store.Record) bool {
		return r.Key != "" && txn.NoteTarget(keyspace.GateNote, r.Key) == key
	})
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

// FoldGates applies notes that are due to their gates, as far as fits in tx.
func (tx *Tx) FoldGates(due []string) {
	notes := tx.inOrder(due)
	var gates, pages []string
	for _, key := range notes {
		gates = append(gates, txn.NoteTarget(keyspace.GateNote, key))
	}
	tx.LoadRecords(gates...)
	var arrivals []store.ID
	for i, key := range notes {
		if len(arrivals) >= txn.Page {
			break
		}
		g := tx.gate(gates[i])
		for _, e := range tx.takeNote(key) {
			if e.event == arrived {
				arrivals = append(arrivals, e.job)
			} else {
				tx.takeBack(g, e)
			}
		}
	}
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

// FoldBatches counts the ends in some notes into their batches.
func (tx *Tx) FoldBatches(notes []string) {
	batches := make([]store.ID, len(notes))
	for i, key := range notes {
		batches[i] = keyspace.IDAtEnd(txn.NoteTarget(keyspace.BatchNote, key))
	}
	tx.LoadJobs(batches...)
	for i, key := range notes {
		for _, e := range tx.takeNote(key) {
			tx.countInto(batches[i], store.State(e.event), +1)
		}
	}
}
