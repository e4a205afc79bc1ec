package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/errand/errand/store"
)

const (
	schedulePrefix = "schedule/"
	// pausePrefix remembers the pause of a schedule that no server or owner has for
	// the moment, as while a deploy is rolled back and forth.
	pausePrefix = ExpiringPrefix + "pause/"
	pauseMemory = 7 * 24 * time.Hour
	// skippingPrefix marks the schedules that keep skipping, so that finding them reads no
	// others. A mark lasts until an hour after the next tick, and readers check it.
	skippingPrefix = ExpiringPrefix + "skipping/"
)

// Overlap is what a tick does while the last run is unfinished. It is stored.
type Overlap uint8

// The overlap policies.
const (
	OverlapSkip Overlap = iota
	OverlapQueue
	OverlapReplace
	OverlapAllow
)

// Timing is when a schedule ticks.
type Timing struct {
	Spec       string
	Zone       string     `json:",omitzero"`
	Start, End store.Time `json:",omitzero"`
}

// Definition is what the user says about a schedule.
type Definition struct {
	Name string
	Timing
	CatchUp int     // how many missed ticks run
	Overlap Overlap `json:",omitzero"`
	Draft   []byte  // the job of each tick
	// FollowsKind says that Given lists all that the draft does not owe to its kind.
	// Format 1 did not tell the two apart.
	FollowsKind bool      `json:",omitzero"`
	Given       []Setting `json:",omitzero"`
}

// SetDraft sets the job of each tick.
func (d *Definition) SetDraft(j *Job) { d.Draft = encodeDrafts([]*Job{j}) }

// NewDraft returns a draft of the job of each tick, without an ID.
func (d *Definition) NewDraft() (*Job, error) {
	drafts, err := decodeDrafts(d.Draft)
	if err != nil {
		return nil, err
	}
	return drafts[0], nil
}

func (d *Definition) equal(other *Definition) bool {
	return d.Timing == other.Timing && d.CatchUp == other.CatchUp && d.Overlap == other.Overlap &&
		bytes.Equal(d.Draft, other.Draft) && d.FollowsKind == other.FollowsKind && slices.Equal(d.Given, other.Given)
}

// Schedule is a stored schedule. Its record is due at its next tick.
type Schedule struct {
	Definition
	Programs []string   `json:",omitzero"` // that declare it
	Owner    string     `json:",omitzero"` // see Actor
	Next     store.Time `json:",omitzero"`
	// DisplacedNext is what Next was before the clock stepped back.
	DisplacedNext store.Time `json:",omitzero"`
	Paused        bool       `json:",omitzero"`
	// ChangedBy names who last set, paused or resumed it, if known.
	ChangedBy string `json:",omitzero"`
	Change    Change `json:",omitzero"`

	LastTick    store.Time    `json:",omitzero"`
	LastRun     RunID         `json:",omitzero"`
	Runs        []RunID       `json:",omitzero"` // that were unfinished at the last look
	Skips       []SkippedTick `json:",omitzero"` // the latest, oldest first
	SkipsInARow int           `json:",omitzero"`
}

// SkippedTick is a tick that made no job.
type SkippedTick struct {
	Tick   store.Time
	Reason string
}

func (tx *txn) hasSchedule(name string) bool {
	key := schedulePrefix + name
	tx.loadRecords(key)
	return tx.err == nil && tx.records[key].exists
}

func (tx *txn) saveSchedule(s *Schedule) {
	tx.markClock()
	r := tx.record(schedulePrefix + s.Name)
	r.put(encodeOver(tx, r.Value, s), s.Next)
	tx.markIfSkipping(s)
}

func (s *Schedule) keepsSkipping() bool { return s.Next != 0 && s.SkipsInARow >= AlarmingSkips }

func (tx *txn) markIfSkipping(s *Schedule) {
	if s.keepsSkipping() {
		tx.record(skippingPrefix+s.Name).put(nil, s.Next.Add(time.Hour))
	}
}

// setSchedule stores a definition. program is empty unless a server declares it.
func (tx *txn) setSchedule(d Definition, program string, by Actor) error {
	ticks, err := ParseTiming(d.Timing)
	if err != nil {
		return err
	}
	stored := tx.record(schedulePrefix + d.Name)
	s, exists := decodeSound[Schedule](stored.Value)
	if stored.exists && !exists {
		const lost = "its record was damaged and has been replaced; a pause, and any ticks since the damage, are lost"
		s.recordSkip(tx.now, lost)
		slog.WarnContext(tx.ctx, "errand: a schedule starts afresh: "+lost, "schedule", d.Name)
	}
	if !exists && by.Saw != "" {
		return noSchedule(d.Name)
	}
	// After a lost reply, this call's own write may have changed the version.
	if err := by.checkSchedule(&s); err != nil && (!tx.unsure || !s.equal(&d)) {
		return err
	}
	if err := by.checkOwner(&s); err != nil && program == "" {
		return err
	}
	var programs []string
	if program != "" {
		programs = s.Programs
		if !slices.Contains(programs, program) {
			programs = append(slices.Clip(programs), program)
		}
	}
	if exists && s.equal(&d) && slices.Equal(programs, s.Programs) && s.Owner == by.Owner {
		return nil
	}
	if !exists && (program != "" || by.Owner != "") {
		pause := tx.record(pausePrefix + d.Name)
		s.Paused = pause.exists
		pause.delete()
	}
	if (!exists || s.Timing != d.Timing) && !s.Paused {
		s.Next = ticks.first(tx.now)
	}
	s.Definition, s.Programs, s.Owner, s.ChangedBy = d, programs, by.Owner, by.Name
	s.recordChange(tx.now, by.did("set"))
	tx.saveSchedule(&s)
	return nil
}

// checkOwner refuses a change that the schedule's owner would undo.
func (a Actor) checkOwner(s *Schedule) error {
	if s.Owner == "" || s.Owner == a.Owner {
		return nil
	}
	return Refuse(ErrState, "the schedule %q belongs to %s; change it there, or pause it", s.Name, s.Owner)
}

// SetSchedule stores a schedule that no program declares.
func (e *Engine) SetSchedule(ctx context.Context, d Definition, by Actor) error {
	return e.update(ctx, func(tx *txn) error {
		tx.loadRecords(ImportingKey, clockKey, schedulePrefix+d.Name)
		tx.failIfImporting()
		return tx.setSchedule(d, "", by)
	})
}

func noSchedule(name string) error { return Refuse(ErrNotFound, "there is no schedule %q", name) }

// changeSchedule applies change to a stored schedule.
func (e *Engine) changeSchedule(ctx context.Context, name string, change func(*txn, *Schedule) error) error {
	return e.update(ctx, func(tx *txn) error {
		s, err := tx.schedule(name)
		if err != nil {
			return err
		}
		return change(tx, &s)
	})
}

func (tx *txn) schedule(name string) (Schedule, error) {
	s, exists := readJSON[Schedule](tx, schedulePrefix+name)
	if !exists {
		tx.fail(noSchedule(name))
	}
	return s, tx.err
}

// PauseSchedule stops or resumes a schedule's ticks. Those of the pause are not missed ticks.
func (e *Engine) PauseSchedule(ctx context.Context, name string, paused bool, by Actor) error {
	deed := "resumed"
	if paused {
		deed = "paused"
	}
	return e.update(ctx, func(tx *txn) error {
		if by.Owner != "" && !paused && !tx.hasSchedule(name) {
			tx.record(pausePrefix + name).delete()
			return nil
		}
		s, err := tx.schedule(name)
		if err != nil {
			return err
		}
		if s.Paused == paused && tx.unsure {
			return nil // this call's own write has changed the version
		}
		if err := by.checkSchedule(&s); err != nil || s.Paused == paused {
			return err
		}
		s.Paused, s.Next, s.ChangedBy = paused, 0, by.Name
		s.recordChange(tx.now, by.did(deed))
		if !paused {
			ticks, err := ParseTiming(s.Timing)
			if err != nil {
				return err
			}
			s.Next = ticks.first(tx.now)
		}
		tx.saveSchedule(&s)
		return nil
	})
}

// DeleteSchedule removes a schedule and leaves its runs.
func (e *Engine) DeleteSchedule(ctx context.Context, name string, by Actor) error {
	return e.update(ctx, func(tx *txn) error {
		r := tx.record(schedulePrefix + name)
		if !r.exists && !tx.unsure {
			return noSchedule(name)
		}
		if s, sound := decodeSound[Schedule](r.Value); sound {
			if err := cmp.Or(by.checkSchedule(&s), by.checkOwner(&s)); err != nil {
				return err
			}
			if s.Paused && by.Owner != "" {
				tx.record(pausePrefix+name).put(nil, 0)
			}
		}
		r.delete()
		return nil
	})
}

// Schedule returns one schedule.
func (e *Engine) Schedule(ctx context.Context, name string) (Schedule, error) {
	return e.reading(ctx).schedule(name)
}

// Schedules returns all schedules, by name.
func (e *Engine) Schedules(ctx context.Context) ([]Schedule, error) {
	return readAll[Schedule](ctx, e, schedulePrefix)
}

// readAll decodes the records under a prefix, and passes over damaged ones.
func readAll[T any](ctx context.Context, e *Engine, prefix string) ([]T, error) {
	tx := e.reading(ctx)
	records := tx.scanAll(prefix)
	err := tx.err
	all := make([]T, 0, len(records))
	for _, r := range records {
		if v, ok := decodeJSON[T](tx, r); ok {
			all = append(all, v)
		}
	}
	return all, err
}

// Declare brings the stored schedules in line with what a server declares: it
// sets each that no later server declares, and withdraws its program from each
// that none of the program's live servers does.
func (e *Engine) Declare(ctx context.Context, self *Server, declared []Definition) error {
	stored, err := e.Schedules(ctx)
	if err != nil {
		return err
	}
	type item struct {
		name string
		own  *Definition
	}
	var items []item
	for i := range declared {
		items = append(items, item{declared[i].Name, &declared[i]})
	}
	for _, s := range stored {
		if slices.Contains(s.Programs, self.Program) && !self.declares(s.Name) {
			items = append(items, item{name: s.Name})
		}
	}
	if err := e.markSkipping(ctx, stored); err != nil {
		return err
	}
	for some := range slices.Chunk(items, page/2) {
		err := e.update(ctx, func(tx *txn) error {
			servers := tx.servers()
			keys := make([]string, 0, 2*len(some))
			for _, it := range some {
				keys = append(keys, schedulePrefix+it.name, pausePrefix+it.name)
			}
			tx.loadRecords(keys...)
			for _, it := range some {
				if it.own == nil {
					if !slices.ContainsFunc(servers, func(s Server) bool { return s.Program == self.Program && s.declares(it.name) }) {
						tx.withdraw(it.name, self.Program)
					}
				} else if !slices.ContainsFunc(servers, func(s Server) bool { return s.startedAfter(self) && s.declares(it.name) }) {
					tx.fail(tx.setSchedule(*it.own, self.Program, Actor{}))
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) withdraw(name, program string) {
	s, _ := readJSON[Schedule](tx, schedulePrefix+name)
	i := slices.Index(s.Programs, program)
	if i < 0 {
		return
	}
	s.Programs = slices.Delete(s.Programs, i, i+1)
	if len(s.Programs) > 0 {
		tx.saveSchedule(&s)
		return
	}
	tx.record(schedulePrefix + name).delete()
	if s.Paused {
		tx.record(pausePrefix+name).put(nil, tx.now.Add(pauseMemory))
	}
}
