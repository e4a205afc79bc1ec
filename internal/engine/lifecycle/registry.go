package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/errand/errand/internal/base/machine"
	"github.com/errand/errand/store"
)

// What servers tell the rest of the cluster: that they are there, and what they handle.
const (
	serverPrefix = "server/"
	// serversKey is rewritten whenever a server comes or goes, and so guards
	// decisions that rest on the list.
	serversKey = "servers"
	// PulsePrefix starts the keys of heartbeats, which are small and apart from
	// the servers' descriptions.
	PulsePrefix = "pulse/"
)

// encodeOver encodes v to replace old, and carries along the members of old that
// this version does not know: those that do not survive decoding and encoding.
func encodeOver[T any](tx *txn, old []byte, v *T) []byte {
	encoded, err := json.Marshal(v)
	tx.fail(err)
	was, sound := decodeSound[T](old)
	if !sound {
		return encoded
	}
	known, err := json.Marshal(was)
	tx.fail(err)
	if bytes.Equal(known, old) {
		return encoded
	}
	members := func(object []byte) map[string]json.RawMessage {
		all, _ := decodeSound[map[string]json.RawMessage](object)
		return all
	}
	merged, ours := members(encoded), members(known)
	for name, value := range members(old) {
		if tx.err == nil && ours[name] == nil && merged[name] == nil {
			merged[name] = value
		}
	}
	encoded, err = json.Marshal(merged)
	tx.fail(err)
	return encoded
}

// decodeSound is for a record whose damage must hold nothing up: it counts as absent.
func decodeSound[T any](value []byte) (v T, sound bool) {
	if json.Unmarshal(value, &v) != nil {
		return *new(T), false
	}
	return v, true
}

// Server describes a server.
type Server struct {
	ID      RunID
	Name    string
	Program string
	machine.Process
	Retention Retention `json:",omitzero"` // as its settings state it
	Started   store.Time
	Workers   int
	Queues    []string `json:",omitzero"` // none is all
	Kinds     []string `json:",omitzero"`
	Schedules []string `json:",omitzero"` // sorted
}

func (s *Server) declares(schedule string) bool {
	_, found := slices.BinarySearch(s.Schedules, schedule)
	return found
}

func (s *Server) startedAfter(other *Server) bool {
	return cmp.Or(cmp.Compare(s.Started, other.Started), bytes.Compare(s.ID[:], other.ID[:])) > 0
}

// Pulse is a server's heartbeat.
type Pulse struct {
	ID       RunID
	At       store.Time
	Lease    time.Duration
	Running  int
	Stopping bool `json:",omitzero"`
	Tally
	// FormerIDs are those under which it began the sole runs that it still has.
	FormerIDs []RunID `json:",omitzero"`

	Stuck      int            `json:",omitzero"`
	StuckFirst []StuckAttempt `json:",omitzero"` // the first few
	Failing    []FailingTask  `json:",omitzero"`
}

// Age returns how far the heartbeat is from now, either way: one from before the
// clock was put back does not stay fresh until the clock has caught up.
func (p Pulse) Age(now store.Time) time.Duration { return now.Sub(p.At).Abs() }

// StuckAttempt is an attempt whose handler goes on although its context has ended.
type StuckAttempt struct {
	Job   RunID
	Kind  string
	Cause string
	Since store.Time
}

// FailingTask is a part of a server's work that keeps failing.
type FailingTask struct {
	Task, Error string
	Since       store.Time
}

// PulseKey returns the key of a server's heartbeat.
func PulseKey(server store.ID) string { return PulsePrefix + hexID(server) }

func (tx *txn) servers() []Server {
	if tx.registered != nil {
		return tx.registered
	}
	tx.record(serversKey)
	tx.registered = []Server{}
	for _, r := range tx.scanAll(serverPrefix) {
		if s, ok := decodeSound[Server](r.Value); ok {
			tx.registered = append(tx.registered, s)
		}
	}
	return tx.registered
}

// ServersVersion returns a number that changes whenever a server comes or goes.
func (e *Engine) ServersVersion(ctx context.Context) (int64, error) {
	tx := e.reading(ctx)
	version := tx.record(serversKey).Version
	return version, tx.err
}

// Register stores a server's description, and its first pulse if given one.
// Without one it refuses a server that has been judged dead.
func (e *Engine) Register(ctx context.Context, s *Server, first *Pulse) error {
	id := store.ID(s.ID)
	return e.update(ctx, func(tx *txn) error {
		tx.failIfImporting()
		if first != nil {
			writeJSON(tx, PulseKey(id), first, 0)
		} else if !tx.record(serverPrefix + hexID(id)).exists {
			return Refuse(ErrLeaseLost, "the server is no longer registered")
		}
		writeJSON(tx, serverPrefix+hexID(id), s, 0)
		tx.record(serversKey).put(nil, 0)
		return nil
	})
}

// Unregister removes a server that was judged dead with its pulse at version, unless
// that has moved on, or with version 0 one that signs off. See Orphans for its jobs.
func (e *Engine) Unregister(ctx context.Context, id store.ID, version int64) error {
	return e.update(ctx, func(tx *txn) error {
		if pulse := tx.record(PulseKey(id)); version == 0 || pulse.Version == version {
			if version != 0 {
				tx.markLost(id)
			}
			pulse.delete()
			tx.record(serverPrefix + hexID(id)).delete()
			tx.record(serversKey).put(nil, 0)
			tx.control = true
		}
		return nil
	})
}

// ServerOf returns the server whose heartbeat has the given key.
func ServerOf(pulseKey string) store.ID { return idAtEnd(pulseKey) }

// Servers returns the registered servers, oldest first, and their pulses.
func (e *Engine) Servers(ctx context.Context) ([]Server, map[RunID]Pulse, error) {
	servers, err := readAll[Server](ctx, e, serverPrefix)
	if err != nil {
		return nil, nil, err
	}
	pulses, err := readAll[Pulse](ctx, e, PulsePrefix)
	byID := make(map[RunID]Pulse, len(pulses))
	for _, p := range pulses {
		byID[p.ID] = p
	}
	return servers, byID, err
}

// ScanAll returns the records under a prefix.
func (e *Engine) ScanAll(ctx context.Context, prefix string) ([]store.Record, error) {
	tx := e.reading(ctx)
	records := tx.scanAll(prefix)
	return records, tx.err
}
