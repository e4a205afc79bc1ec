package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/store"
)

const kindPrefix = "kind/"

// Kind is a kind's name and defaults.
type Kind struct {
	Name     string
	Aliases  []string `json:",omitzero"`
	Queue    string   `json:",omitzero"`
	Priority int32    `json:",omitzero"`
	Labels   []string `json:",omitzero"`
	Policy
	// RetriesLiftOnce says that AtMostOnce holds only for jobs with no retries of their own.
	RetriesLiftOnce bool `json:",omitzero"`
	// Lenient says that its handler passes over fields that its types lack.
	Lenient bool          `json:",omitzero"`
	Shape   payload.Shape `json:",omitzero"` // of its arguments

	Publication
}

// Publication is what the store adds to a kind.
type Publication struct {
	// Publisher is the server that last changed it, unless a client did.
	Publisher RunID `json:",omitzero"`
	// FormerSecrets are fields that are no longer tagged, as after a rollback. They stay
	// masked in the jobs that were made until then.
	FormerSecrets []string   `json:",omitzero"`
	FormerUntil   store.Time `json:",omitzero"`
}

func (k *Kind) names() []string { return append([]string{k.Name}, k.Aliases...) }

// secretsAsOf returns the fields to mask in a job that was made at the given time.
func (k *Kind) secretsAsOf(created store.Time) []string {
	if created <= k.FormerUntil {
		return payload.Union(k.Secrets, k.FormerSecrets)
	}
	return k.Secrets
}

// NewDraft returns a draft with the kind's defaults, and no ID or arguments.
func (k *Kind) NewDraft() *Job {
	j := spareJob()
	j.Queue, j.Kind, j.Priority, j.Labels = k.Queue, k.Name, k.Priority, slices.Clip(k.Labels)
	j.Policy = k.Policy
	if j.Queue == "" {
		j.Queue = DefaultQueue
	}
	return j
}

// Publish stores kinds' defaults, under their names and their aliases. by is the server
// that does so, if it is one.
func (e *Engine) Publish(ctx context.Context, kinds []Kind, by RunID) error {
	return e.publishWhere(ctx, kinds, by, func(*txn, string, *Kind) bool { return true })
}

// Republish puts a server's kinds back where one that has since gone replaced them, as a
// canary does, or an old version that restarts during a deploy. Of the live servers
// that handle a kind, the one that started last decides.
func (e *Engine) Republish(ctx context.Context, kinds []Kind, self *Server) error {
	return e.publishWhere(ctx, kinds, self.ID, func(tx *txn, name string, stored *Kind) bool {
		return stored.Publisher != RunID{} && !slices.ContainsFunc(tx.servers(), func(s Server) bool {
			return s.ID == stored.Publisher || s.startedAfter(self) && slices.Contains(s.Kinds, name)
		})
	})
}

// A replaceRule says whether a kind may take the place of a different one that is stored under a name.
type replaceRule func(tx *txn, name string, stored *Kind) bool

func (e *Engine) publishWhere(ctx context.Context, kinds []Kind, by RunID, mayReplace replaceRule) error {
	for some := range slices.Chunk(kinds, page/2) {
		err := e.update(ctx, func(tx *txn) error {
			var names []string
			for i := range some {
				names = append(names, some[i].names()...)
			}
			tx.loadKinds(names)
			for _, k := range some {
				for _, name := range k.names() {
					if tx.err == nil {
						tx.publish(k, name, by, mayReplace)
					}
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

func (tx *txn) publish(k Kind, name string, by RunID, mayReplace replaceRule) {
	r := tx.records[kindPrefix+name]
	stored, _ := decodeSound[Kind](r.Value)
	k.Publication = stored.Publication
	if bytes.Equal(r.Value, encodeOver(tx, r.Value, &k)) || !mayReplace(tx, name, &stored) {
		return
	}
	k.Publisher = by
	if len(payload.Union(k.Secrets, stored.Secrets)) > len(k.Secrets) {
		k.FormerSecrets, k.FormerUntil = payload.Union(k.FormerSecrets, stored.Secrets), tx.now
	}
	r.put(encodeOver(tx, r.Value, &k), 0)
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

// AtMostOnceWith reports whether a job of the kind, whose own options allow it so
// many attempts, still runs at most once.
func (k *Kind) AtMostOnceWith(attempts int) bool {
	return k.AtMostOnce && (!k.RetriesLiftOnce || attempts == 1)
}

// loadKinds reads published kinds ahead of their use, in one round trip.
func (tx *txn) loadKinds(names []string) {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = kindPrefix + name
	}
	tx.loadRecords(keys...)
}

// peekKind returns the published kind of a name or alias, or nil, without guarding
// the commit by it.
func (tx *txn) peekKind(name string) *Kind {
	if k, known := tx.kinds[name]; known {
		return k
	}
	tx.loadKinds([]string{name})
	if tx.err != nil {
		return nil
	}
	if tx.kinds == nil {
		tx.kinds = map[string]*Kind{}
	}
	k, _ := decodeSound[*Kind](tx.records[kindPrefix+name].Value)
	tx.kinds[name] = k
	// The record under an old name stands still once the kind has dropped that alias.
	if k != nil && k.Name != name {
		tx.kinds[name] = cmp.Or(tx.peekKind(k.Name), k)
	}
	return tx.kinds[name]
}

// addPublishedSecrets is for jobs that are read to be shown. It masks the fields
// that were tagged after the jobs were stored.
func (tx *txn) addPublishedSecrets(jobs []*Job) {
	names := make([]string, len(jobs))
	for i, j := range jobs {
		names[i] = j.Kind
	}
	tx.loadKinds(names)
	for _, j := range jobs {
		if k := tx.peekKind(j.Kind); k != nil {
			j.Secrets = payload.Union(j.Secrets, k.secretsAsOf(j.Created))
		}
	}
}
