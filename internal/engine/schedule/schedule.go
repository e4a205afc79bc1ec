package schedule

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// pauseMemory is how long a pause outlasts a schedule that no server declares, as while
// a deploy is rolled back and forth.
const pauseMemory = 7 * 24 * time.Hour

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
func (d *Definition) SetDraft(j *job.Job) { d.Draft = job.EncodeDrafts([]*job.Job{j}) }

// NewDraft returns a draft of the job of each tick, without an ID.
func (d *Definition) NewDraft() (*job.Job, error) {
	drafts, err := job.DecodeDrafts(d.Draft)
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
	ChangedBy string   `json:",omitzero"`
	Change    txn.Deed `json:",omitzero"` // It is the last thing that a person or a program did to it.

	LastTick    store.Time    `json:",omitzero"`
	LastRun     uuid.UUID     `json:",omitzero"`
	Runs        []uuid.UUID   `json:",omitzero"` // that were unfinished at the last look
	Skips       []SkippedTick `json:",omitzero"` // the latest, oldest first
	SkipsInARow int           `json:",omitzero"`
}

// SkippedTick is a tick that made no job.
type SkippedTick struct {
	Tick   store.Time
	Reason string
}

func save(tx *txn.Tx, s *Schedule) {
	tx.MarkClock()
	txn.WriteJSON(tx, keyspace.Schedule+s.Name, s, s.Next)
	markIfSkipping(tx, s)
}

func (s *Schedule) keepsSkipping() bool { return s.Next != 0 && s.SkipsInARow >= AlarmingSkips }

// markIfSkipping lets a search find the schedules that keep skipping without reading the
// others. A mark lasts until an hour after the next tick, and readers check it.
func markIfSkipping(tx *txn.Tx, s *Schedule) {
	if s.keepsSkipping() {
		tx.Record(keyspace.Skipping+s.Name).Put(nil, s.Next.Add(time.Hour))
	}
}

// set stores a definition. program is empty unless a server declares it.
func set(tx *txn.Tx, d Definition, program string, by txn.Actor) error {
	ticks, err := ParseTiming(d.Timing)
	if err != nil {
		return err
	}
	stored := tx.Record(keyspace.Schedule + d.Name)
	s, exists := codec.Sound[Schedule](stored.Value)
	if stored.Exists && !exists {
		const lost = "its record was damaged and has been replaced; a pause, and any ticks since the damage, are lost"
		s.recordSkip(tx.Now, lost)
		slog.WarnContext(tx.Ctx, "errand: a schedule starts afresh: "+lost, "schedule", d.Name)
	}
	if !exists && by.Saw != "" {
		return noSchedule(d.Name)
	}
	// After a lost reply, this call's own write may have changed the version.
	if err := s.checkVersion(by); err != nil && (!tx.Unsure || !s.equal(&d)) {
		return err
	}
	if err := s.checkOwner(by); err != nil && program == "" {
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
		pause := tx.Record(keyspace.SchedulePause + d.Name)
		s.Paused = pause.Exists
		pause.Delete()
	}
	if (!exists || s.Timing != d.Timing) && !s.Paused {
		s.Next = ticks.first(tx.Now)
	}
	if program == "" && len(s.Programs) > 0 {
		DeclareAgain(tx)
	}
	s.Definition, s.Programs, s.Owner, s.ChangedBy = d, programs, by.Owner, by.Name
	s.recordChange(tx.Now, by.Did("set"))
	save(tx, &s)
	return nil
}

// checkOwner refuses a change that the schedule's owner would undo.
func (s *Schedule) checkOwner(a txn.Actor) error {
	if s.Owner == "" || s.Owner == a.Owner {
		return nil
	}
	return refusal.State("the schedule %q belongs to %s; change it there, or pause it", s.Name, s.Owner)
}

// Set stores a schedule that no program declares.
func Set(ctx context.Context, db *txn.DB, d Definition, by txn.Actor) error {
	return db.Update(ctx, func(tx *txn.Tx) error {
		tx.LoadRecords(keyspace.Importing, keyspace.Clock, keyspace.Schedule+d.Name)
		tx.FailIfImporting()
		return set(tx, d, "", by)
	})
}

func noSchedule(name string) error { return refusal.NotFound("there is no schedule %q", name) }

func read(tx *txn.Tx, name string) (Schedule, error) {
	s, exists := txn.ReadJSON[Schedule](tx, keyspace.Schedule+name)
	if !exists {
		tx.Fail(noSchedule(name))
	}
	return s, tx.Err
}

// Pause stops or resumes a schedule's ticks. Those of the pause are not missed ticks.
func Pause(ctx context.Context, db *txn.DB, name string, paused bool, by txn.Actor) error {
	deed := "resumed"
	if paused {
		deed = "paused"
	}
	return db.Update(ctx, func(tx *txn.Tx) error {
		if by.Owner != "" && !paused && !tx.PeekRecord(keyspace.Schedule+name).Exists {
			tx.Record(keyspace.SchedulePause + name).Delete()
			return nil
		}
		s, err := read(tx, name)
		if err != nil {
			return err
		}
		if s.Paused == paused && tx.Unsure {
			return nil // this call's own write has changed the version
		}
		if err := s.checkVersion(by); err != nil || s.Paused == paused {
			return err
		}
		s.Paused, s.Next, s.ChangedBy = paused, 0, by.Name
		s.recordChange(tx.Now, by.Did(deed))
		if !paused {
			ticks, err := ParseTiming(s.Timing)
			if err != nil {
				return err
			}
			s.Next = ticks.first(tx.Now)
		}
		save(tx, &s)
		return nil
	})
}

// Delete removes a schedule and leaves its runs.
func Delete(ctx context.Context, db *txn.DB, name string, by txn.Actor) error {
	return db.Update(ctx, func(tx *txn.Tx) error {
		r := tx.Record(keyspace.Schedule + name)
		if !r.Exists && !tx.Unsure {
			return noSchedule(name)
		}
		s, sound := codec.Sound[Schedule](r.Value)
		if !sound || len(s.Programs) > 0 {
			DeclareAgain(tx)
		}
		if sound {
			if err := cmp.Or(s.checkVersion(by), s.checkOwner(by)); err != nil {
				return err
			}
			if s.Paused && by.Owner != "" {
				tx.Record(keyspace.SchedulePause+name).Put(nil, 0)
			}
		}
		r.Delete()
		return nil
	})
}

// Get returns one schedule.
func Get(ctx context.Context, db *txn.DB, name string) (Schedule, error) {
	return read(db.Read(ctx), name)
}

// All returns all schedules, by name.
func All(ctx context.Context, db *txn.DB) ([]Schedule, error) {
	tx := db.Read(ctx)
	all := txn.AllJSON[Schedule](tx, keyspace.Schedule)
	return all, tx.Err
}

// Version returns the schedule's version.
func (s *Schedule) Version() string { return strconv.FormatInt(int64(s.Change.Time), 36) }

// recordChange gives s a new version, also if the clock has not moved on.
func (s *Schedule) recordChange(now store.Time, deed string) {
	s.Change = txn.Deed{Time: max(now, s.Change.Time+1), Deed: deed}
}

func (s *Schedule) checkVersion(a txn.Actor) error {
	what := fmt.Sprintf("the schedule %q", s.Name)
	switch {
	case a.Accepts(s.Version()):
		return nil
	case s.Change.Time == 0:
		return txn.Stale(what, "it has another version")
	}
	return txn.Stale(what, s.Change.String())
}
