package lifecycle

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// A gate lets jobs through in the order that they came, while it has room.
//
// At a limit, a job takes a slot as it becomes Enqueued and holds it to the end
// of its attempt. At a rate it takes a token, which turns into a start in the
// window only after the handler has begun. Tokens and starts together never
// exceed n, so however late the workers come, no window sees more.
type gate struct {
	key    string
	n      int
	per    time.Duration // zero at a limit
	newest store.ID      // the job that set n and per
	held   int           // slots or tokens
	known  []byte        // the IDs of some that hold them; see salvage
	starts []starts      // oldest first
	line   line

	unknown []byte // It holds the fields of a later version.
	pumping bool
}

// starts counts starts at or shortly before a time.
type starts struct {
	at store.Time
	n  int
}

const (
	// windowParts bounds a gate's size: starts this fraction of a window apart
	// are counted together, as of the later one.
	windowParts = 64
	// mostKnown bounds how many holders a gate remembers. They serve to free the slot of a damaged
	// job, which matters most at a small limit.
	mostKnown = 16
)

func (g *gate) fields(c *codec.Codec) {
	codec.Number(c, 1, &g.n)
	codec.Number(c, 2, &g.per)
	codec.ID(c, 3, &g.newest)
	codec.Number(c, 4, &g.held)
	codec.List(c, 5, &g.starts, func(s *starts, c *codec.Codec) {
		codec.Number(c, 1, &s.at)
		codec.Number(c, 2, &s.n)
	})
	codec.Number(c, 6, &g.line.length)
	codec.Number(c, 7, &g.line.lastTicket)
	codec.Number(c, 8, &g.line.frontPage)
	codec.Text(c, 9, &g.line.front)
	codec.Text(c, 10, &g.known)
	c.Unknown(&g.unknown)
}

func appendGates(keys []string, j *job.Job) []string {
	if j.LimitKey != "" {
		keys = append(keys, keyspace.Limit+j.LimitKey)
	}
	if j.RateKey != "" {
		keys = append(keys, keyspace.Rate+j.RateKey)
	}
	return keys
}

// gate returns a gate, which the Tx will pump and save.
func (tx *Tx) gate(key string) *gate {
	if !tx.Online() {
		return new(gate)
	}
	g := tx.gates[key]
	if g == nil {
		g = &gate{key: key, line: line{gate: key}}
		c := codec.Reader(tx.Record(key).Value)
		g.fields(&c)
		if c.Damaged {
			tx.Fail(fmt.Errorf("record %q: %w", key, codec.ErrDamaged))
		}
		if tx.gates == nil {
			tx.gates = map[string]*gate{}
		}
		tx.gates[key] = g
	}
	if !g.pumping {
		g.pumping = true
		tx.toPump = append(tx.toPump, g)
	}
	return g
}

// leavesWindow returns when some starts stop counting.
func (tx *Tx) leavesWindow(g *gate, s starts) store.Time { return tx.AsOfStep(s.at).Add(g.per) }

// room returns how many more jobs the gate lets through now.
func (tx *Tx) room(g *gate) int {
	g.starts = slices.DeleteFunc(g.starts, func(s starts) bool { return tx.leavesWindow(g, s) <= tx.Now })
	room := g.n - g.held
	for _, s := range g.starts {
		room -= s.n
	}
	return room
}

// passGates reports whether j may be Enqueued, and otherwise throttles it.
// The limit comes first: a token that waited for a slot would idle the rate.
func (tx *Tx) passGates(j *job.Job, reason string) bool {
	if j.LimitKey != "" && !j.HoldsSlot {
		j.HoldsSlot = tx.passGate(j, keyspace.Limit+j.LimitKey, j.LimitN, 0)
	}
	if j.RateKey != "" && !j.HoldsToken && j.Ticket == 0 {
		j.HoldsToken = tx.passGate(j, keyspace.Rate+j.RateKey, j.RateN, j.RatePer)
	}
	if j.Ticket != 0 && j.State != job.Throttled {
		tx.enter(j, job.Throttled, 0, reason)
	}
	return j.Ticket == 0
}

func (tx *Tx) passGate(j *job.Job, key string, n int, per time.Duration) bool {
	if tx.arrivesByNote(key) {
		j.Ticket = noted
		tx.note(keyspace.GateNote, key, entry{event: arrived, job: j.ID})
		return false
	}
	g := tx.gate(key)
	if bytes.Compare(j.ID[:], g.newest[:]) > 0 || tx.isFromTheFuture(g.newest) && !tx.isFromTheFuture(j.ID) {
		g.n, g.per, g.newest = n, per, j.ID
	}
	if g.line.length == 0 && tx.room(g) > 0 {
		g.hold(j.ID)
		return true
	}
	j.Ticket = g.line.join(tx, j.ID)
	return false
}

// waitsAt returns the gate at which a Throttled job waits.
func waitsAt(j *job.Job) string {
	if j.LimitKey != "" && !j.HoldsSlot {
		return keyspace.Limit + j.LimitKey
	}
	return keyspace.Rate + j.RateKey
}

// leaveGates takes j out of any line and gives back what it holds.
func (tx *Tx) leaveGates(j *job.Job, keepSlot bool) {
	if j.Ticket > 0 {
		tx.gate(waitsAt(j)).line.leave(tx, j.Ticket, j.ID)
	}
	j.Ticket = 0
	if j.HoldsToken {
		tx.giveBack(keyspace.Rate+j.RateKey, released, j)
		j.HoldsToken = false
	}
	if j.HoldsSlot && !keepSlot {
		tx.giveBack(keyspace.Limit+j.LimitKey, released, j)
		j.HoldsSlot = false
	}
}

func (g *gate) hold(id store.ID) {
	g.held++
	if len(g.known) < mostKnown*len(id) {
		g.known = slices.Concat(g.known, id[:])
	}
}

func (g *gate) release(id store.ID) {
	g.held = max(0, g.held-1)
	g.known, _ = withoutID(g.known, id)
}

// spendToken records that j's handler has begun.
func (tx *Tx) spendToken(j *job.Job) {
	if j.HoldsToken {
		j.HoldsToken, j.Dirty = false, true
		tx.giveBack(keyspace.Rate+j.RateKey, started, j)
	}
}

// takeBack applies a release or a start to a gate.
func (tx *Tx) takeBack(g *gate, e entry) {
	g.release(e.job)
	if e.event != started {
		return
	}
	part := max(1, store.Time(g.per.Microseconds())/windowParts)
	if last := len(g.starts) - 1; last >= 0 && g.starts[last].at/part >= e.at/part && !tx.IsAhead(g.starts[last].at) {
		g.starts[last] = starts{max(e.at, g.starts[last].at), g.starts[last].n + 1}
	} else {
		g.starts = append(g.starts, starts{e.at, 1})
	}
}

// PumpGates lets jobs through gates whose records are due.
func (tx *Tx) PumpGates(keys []string) {
	for _, key := range keys {
		tx.gate(key)
	}
}

// pump lets waiting jobs through the gates that have changed.
func (tx *Tx) pump() {
	gates := tx.toPump
	tx.toPump = nil
	var pages []string
	for _, g := range gates {
		g.pumping = false
		pages = g.line.appendNextPages(pages, tx.room(g))
	}
	tx.LoadRecords(pages...)

	var next []store.ID
	from := map[store.ID]*gate{}
	for _, g := range gates {
		for room := tx.room(g); room > 0 && g.line.length > 0 && tx.spent < txn.MaxWrite && tx.Err == nil; room-- {
			if id := g.line.pop(tx); id != job.None {
				next, from[id] = append(next, id), g
				g.hold(id)
				tx.spent++
			}
		}
	}
	tx.LoadJobs(next...)
	var rates []string
	for _, id := range next {
		if j := tx.Peek(id); j != nil {
			rates = appendGates(rates, j)
		}
	}
	tx.LoadRecords(rates...)
	for _, id := range next {
		j, g := tx.Job(id), from[id]
		if j == nil || j.Ticket <= 0 {
			tx.gate(g.key).release(id) // The job was damaged or removed by hand.
			tx.failIfDamaged(j)
			continue
		}
		j.Ticket, j.Dirty = 0, true
		if g.per == 0 {
			j.HoldsSlot = true
		} else {
			j.HoldsToken = true
		}
		tx.ready(j, "")
	}
}

func (tx *Tx) saveGates() {
	for _, g := range tx.gates {
		r, room := tx.Record(g.key), tx.room(g)
		var due store.Time
		switch waiting := g.line.length > 0; {
		case waiting && room > 0:
			due = tx.Now
		case waiting && len(g.starts) > 0:
			due = tx.leavesWindow(g, g.starts[0])
		case len(g.starts) > 0:
			due = tx.leavesWindow(g, g.starts[len(g.starts)-1])
		case !waiting && g.held == 0:
			r.Delete()
			continue
		}
		c := codec.Codec{Buf: make([]byte, 0, len(r.Value)+48)}
		g.fields(&c)
		r.Put(c.Buf, due)
	}
}
