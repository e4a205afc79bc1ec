package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/base/machine"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/stats"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Server describes a server.
type Server struct {
	ID      uuid.UUID
	Name    string
	Program string
	machine.Process
	Retention Retention `json:",omitzero"` // as its settings state it
	Started   store.Time
	Workers   int
	Queues    []string `json:",omitzero"` // If empty, it serves all.
	Kinds     []string `json:",omitzero"`
	// Declares is the digest of its program and its schedules; see package schedule.
	Declares string `json:",omitzero"`
}

// StartedAfter orders servers by their start, with no ties.
func (s *Server) StartedAfter(other *Server) bool {
	return cmp.Or(cmp.Compare(s.Started, other.Started), bytes.Compare(s.ID[:], other.ID[:])) > 0
}

// Heartbeat is what a server rewrites to keep its lease. It is small, and apart from the description.
type Heartbeat struct {
	ID       uuid.UUID
	At       store.Time
	Lease    time.Duration
	Running  int
	Stopping bool `json:",omitzero"`
	// Serves is a digest of its kinds and queues. Servers with the same one take the same jobs.
	Serves string `json:",omitzero"`
	stats.Tally
	// FormerIDs are those under which it began the sole runs that it still has.
	FormerIDs []uuid.UUID `json:",omitzero"`

	Stuck      int            `json:",omitzero"`
	StuckFirst []StuckAttempt `json:",omitzero"` // the first few
	Failing    []FailingTask  `json:",omitzero"`
}

// Age returns how far the heartbeat is from now, either way: one from before the
// clock was put back does not stay fresh until the clock has caught up.
func (p Heartbeat) Age(now store.Time) time.Duration { return now.Sub(p.At).Abs() }

// StuckAttempt is an attempt whose handler goes on although its context has ended.
type StuckAttempt struct {
	Job   uuid.UUID
	Kind  string
	Cause string
	Since store.Time
}

// FailingTask is a part of a server's work that keeps failing.
type FailingTask struct {
	Task, Error string
	Since       store.Time
}

// HeartbeatKey returns the key of a server's heartbeat.
func HeartbeatKey(server store.ID) string { return keyspace.Heartbeat + keyspace.Hex(server) }

// Registered returns the registered servers, and guards the commit by their coming and going.
func Registered(tx *txn.Tx) []Server {
	tx.Record(keyspace.Servers)
	return txn.AllJSON[Server](tx, keyspace.Server)
}

// ServersVersion returns a number that changes whenever a server comes or goes.
func ServersVersion(ctx context.Context, db *txn.DB) (int64, error) {
	tx := db.Read(ctx)
	version := tx.Record(keyspace.Servers).Version
	return version, tx.Err
}

// Register stores a server's description, and its first heartbeat if given one.
// Without one it refuses a server that has been judged dead.
func Register(ctx context.Context, db *txn.DB, s *Server, first *Heartbeat) error {
	id := store.ID(s.ID)
	return db.Update(ctx, func(tx *txn.Tx) error {
		tx.FailIfImporting()
		if first != nil {
			txn.WriteJSON(tx, HeartbeatKey(id), first, 0)
		} else if !tx.Record(keyspace.Server + keyspace.Hex(id)).Exists {
			return refusal.LeaseLost("the server is no longer registered")
		}
		txn.WriteJSON(tx, keyspace.Server+keyspace.Hex(id), s, 0)
		tx.Record(keyspace.Servers).Put(nil, 0)
		return nil
	})
}

// Unregister removes a server that was judged dead with its heartbeat at version, unless
// that has moved on, or with version 0 one that signs off. See Orphans for its jobs.
func Unregister(ctx context.Context, db *txn.DB, id store.ID, version int64) error {
	return db.Update(ctx, func(tx *txn.Tx) error {
		if heartbeat := tx.Record(HeartbeatKey(id)); version == 0 || heartbeat.Version == version {
			if version != 0 {
				markLost(tx, id)
			}
			heartbeat.Delete()
			tx.Record(keyspace.Server + keyspace.Hex(id)).Delete()
			tx.Record(keyspace.Servers).Put(nil, 0)
			tx.Control = true
		}
		return nil
	})
}

// Servers returns the registered servers, oldest first, and their heartbeats.
func Servers(ctx context.Context, db *txn.DB) ([]Server, map[uuid.UUID]Heartbeat, error) {
	tx := db.Read(ctx)
	servers, heartbeats := txn.AllJSON[Server](tx, keyspace.Server), map[uuid.UUID]Heartbeat{}
	for _, h := range txn.AllJSON[Heartbeat](tx, keyspace.Heartbeat) {
		heartbeats[h.ID] = h
	}
	return servers, heartbeats, tx.Err
}

// Beat replaces a server's heartbeat, unless the record has changed since it was read.
func Beat(ctx context.Context, db *txn.DB, read store.Record, h *Heartbeat) (err error) {
	if read.Value, err = json.Marshal(h); err != nil {
		return err
	}
	// A heartbeat must not wait for its process's updates, so it goes straight to the store.
	return db.Store.Commit(ctx, store.Change{PutRecords: []store.Record{read}})
}

// CheckNone refuses a store with a live server.
func CheckNone(tx *txn.Tx) error {
	for _, h := range txn.AllJSON[Heartbeat](tx, keyspace.Heartbeat) {
		if h.Age(tx.Now) < h.Lease {
			return refusal.State("a server is running on this store; stop all that errand servers lists. One that was killed, or that a backup still lists, counts until its lease of %s is over", h.Lease)
		}
	}
	return nil
}

// UnregisterAll refuses a store with a live server, and unregisters the others. One
// that was only frozen then has to register again.
func UnregisterAll(tx *txn.Tx) error {
	tx.Record(keyspace.Servers).Put(nil, 0)
	tx.DeletePrefix(keyspace.Server)
	tx.DeletePrefix(keyspace.Heartbeat)
	return CheckNone(tx)
}
