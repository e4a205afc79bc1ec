package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/errand/errand/internal/payload"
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
			j.Secrets = payload.Union(j.Secrets, k.Secrets)
		}
	}
}
