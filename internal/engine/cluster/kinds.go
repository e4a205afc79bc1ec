package cluster

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
)

// Kind returns the published kind of a name or alias.
func Kind(ctx context.Context, db *txn.DB, name string) (job.Kind, error) {
	tx := db.Read(ctx)
	k, exists := txn.ReadJSON[job.Kind](tx, keyspace.Kind+name)
	if !exists {
		tx.Fail(refusal.NotFound("no server has published the kind %q", name))
	}
	return k, tx.Err
}

// Kinds returns the published kinds, by name.
func Kinds(ctx context.Context, db *txn.DB) ([]job.Kind, error) {
	tx := db.Read(ctx)
	kinds := txn.AllJSON[job.Kind](tx, keyspace.Kind)
	slices.SortFunc(kinds, func(a, b job.Kind) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(kinds, func(a, b job.Kind) bool { return a.Name == b.Name }), tx.Err
}

// Publish stores kinds' defaults, under their names and their aliases. by is the server
// that does so, if it is one.
func Publish(ctx context.Context, db *txn.DB, kinds []job.Kind, by uuid.UUID) error {
	return publishWhere(ctx, db, kinds, by, func(string, *job.Kind, func() []Server) bool { return true })
}

// Republish puts a server's kinds back where one that has since gone replaced them, as a
// canary does, or an old version that restarts during a deploy. Of the live servers
// that handle a kind, the one that started last decides.
func Republish(ctx context.Context, db *txn.DB, kinds []job.Kind, self *Server) error {
	return publishWhere(ctx, db, kinds, self.ID, func(name string, stored *job.Kind, servers func() []Server) bool {
		return stored.Publisher != uuid.Nil && !slices.ContainsFunc(servers(), func(s Server) bool {
			return s.ID == stored.Publisher || s.StartedAfter(self) && slices.Contains(s.Kinds, name)
		})
	})
}

// A replaceRule says whether a kind may replace a different one that is stored under a name.
type replaceRule func(name string, stored *job.Kind, servers func() []Server) bool

func publishWhere(ctx context.Context, db *txn.DB, kinds []job.Kind, by uuid.UUID, mayReplace replaceRule) error {
	for some := range slices.Chunk(kinds, txn.Page/2) {
		err := db.Update(ctx, func(tx *txn.Tx) error {
			var names []string
			for i := range some {
				names = append(names, some[i].Names()...)
			}
			ReadKinds(tx).Load(names)
			servers := sync.OnceValue(func() []Server { return Registered(tx) })
			for _, k := range some {
				for _, name := range k.Names() {
					publish(tx, k, name, by, func(stored *job.Kind) bool { return mayReplace(name, stored, servers) })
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

func publish(tx *txn.Tx, k job.Kind, name string, by uuid.UUID, mayReplace func(stored *job.Kind) bool) {
	r := tx.PeekRecord(keyspace.Kind + name)
	stored, _ := codec.Sound[job.Kind](r.Value)
	k.Publication = stored.Publication
	if value, _ := codec.Over(r.Value, k); bytes.Equal(r.Value, value) || !mayReplace(&stored) {
		return
	}
	k.Publisher = by
	if len(payload.Union(k.Secrets, stored.Secrets)) > len(k.Secrets) {
		k.FormerSecrets, k.FormerUntil = payload.Union(k.FormerSecrets, stored.Secrets), tx.Now
	}
	txn.WriteJSON(tx, keyspace.Kind+name, k, 0)
}

// A KindReader reads published kinds, each once, without guarding the commit by them.
type KindReader struct {
	tx    *txn.Tx
	known map[string]*job.Kind
}

// ReadKinds returns a reader that works through tx.
func ReadKinds(tx *txn.Tx) KindReader { return KindReader{tx, map[string]*job.Kind{}} }

// Load reads kinds ahead of their use, in one round trip.
func (r KindReader) Load(names []string) {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = keyspace.Kind + name
	}
	r.tx.LoadRecords(keys...)
}

// Get returns the published kind of a name or alias, or nil.
func (r KindReader) Get(name string) *job.Kind {
	if k, known := r.known[name]; known {
		return k
	}
	k, _ := codec.Sound[*job.Kind](r.tx.PeekRecord(keyspace.Kind + name).Value)
	r.known[name] = k
	// The record under an old name stands still once the kind has dropped that alias.
	if k != nil && k.Name != name {
		r.known[name] = cmp.Or(r.Get(k.Name), k)
	}
	return r.known[name]
}

// AddSecrets is for jobs that are read to be shown. It masks the fields that were
// tagged after the jobs were stored.
func (r KindReader) AddSecrets(jobs []*job.Job) {
	names := make([]string, len(jobs))
	for i, j := range jobs {
		names[i] = j.Kind
	}
	r.Load(names)
	for _, j := range jobs {
		if k := r.Get(j.Kind); k != nil {
			j.Secrets = payload.Union(j.Secrets, k.SecretsAsOf(j.Created))
		}
	}
}

// Unpublish forgets a kind, so that it can no longer be enqueued by name.
func Unpublish(tx *txn.Tx, name string) { tx.Record(keyspace.Kind + name).Delete() }
