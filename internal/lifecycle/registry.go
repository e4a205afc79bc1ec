package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/errand/errand/store"
)

// What servers tell the rest of the cluster: that they are there, what they
// handle, and their kinds' defaults.
const (
	kindPrefix   = "kind/"
	serverPrefix = "server/"
	// serversKey is rewritten whenever a server comes or goes, and so guards
	// decisions that rest on the list.
	serversKey = "servers"
	// PulsePrefix starts the keys of heartbeats, which are small and apart from
	// the servers' descriptions.
	PulsePrefix = "pulse/"
)

// Kind is a kind's name and defaults.
type Kind struct {
	Name     string
	Aliases  []string `json:",omitzero"`
	Queue    string   `json:",omitzero"`
	Priority int32    `json:",omitzero"`
	Labels   []string `json:",omitzero"`
	Policy
}

// NewDraft returns a draft with the kind's defaults, and no ID or arguments.
func (k *Kind) NewDraft() *Job {
	j := spareJob()
	j.Queue, j.Kind, j.Priority, j.Labels = k.Queue, k.Name, k.Priority, slices.Clip(k.Labels)
	if j.Policy = k.Policy; j.Queue == "" {
		j.Queue = DefaultQueue
	}
	return j
}

// Publish stores kinds' defaults, under their names and their aliases.
func (e *Engine) Publish(ctx context.Context, kinds []Kind) error {
	for some := range slices.Chunk(kinds, page/2) {
		err := e.update(ctx, func(tx *txn) error {
			byKey := map[string]*Kind{}
			for i, k := range some {
				for _, name := range append([]string{k.Name}, k.Aliases...) {
					byKey[kindPrefix+name] = &some[i]
				}
			}
			if tx.loadRecords(slices.Collect(maps.Keys(byKey))...); tx.err != nil {
				return tx.err
			}
			for key, k := range byKey {
				r := tx.records[key]
				if value := encodeOver(tx, r.Value, k); !bytes.Equal(r.Value, value) {
					r.put(value, 0)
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
	if tx.fail(err); bytes.Equal(known, old) {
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

// Kind returns the published kind of a name or alias.
func (e *Engine) Kind(ctx context.Context, name string) (Kind, error) {
	tx := e.reading(ctx)
	k, exists := readJSON[Kind](tx, kindPrefix+name)
	if !exists {
		tx.fail(Refuse(ErrNotFound, "no server has published the kind %q", name))
	}
	return k, tx.err
}

// Kinds returns the published kinds, by name.
func (e *Engine) Kinds(ctx context.Context) ([]Kind, error) {
	kinds, err := readAll[Kind](ctx, e, kindPrefix)
	slices.SortFunc(kinds, func(a, b Kind) int { return bytes.Compare([]byte(a.Name), []byte(b.Name)) })
	return slices.CompactFunc(kinds, func(a, b Kind) bool { return a.Name == b.Name }), err
}

// Server describes a server.
type Server struct {
	ID        RunID
	Name      string
	Program   string
	PID       int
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
}

// PulseKey returns the key of a server's heartbeat.
func PulseKey(server store.ID) string { return PulsePrefix + hexID(server) }

func (tx *txn) servers() []Server {
	tx.record(serversKey)
	var servers []Server
	for _, r := range tx.scanAll(serverPrefix) {
		if s, ok := decodeSound[Server](r.Value); ok {
			servers = append(servers, s)
		}
	}
	return servers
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

// Unregister removes a server, unless its pulse is no longer at version; 0 is
// any. Its Running jobs are then orphans.
func (e *Engine) Unregister(ctx context.Context, id store.ID, version int64) error {
	return e.update(ctx, func(tx *txn) error {
		if pulse := tx.record(PulseKey(id)); version == 0 || pulse.Version == version {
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
