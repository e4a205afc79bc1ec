package script

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/script/internal/chunks"
	"github.com/errand/errand/script/internal/journal"
	"github.com/errand/errand/store"
)

// A definition is a stored script. One that is absent or damaged has no Current.
type definition struct {
	Ref
	Current  *release
	Previous *release   `json:",omitzero"`
	Older    []*release `json:",omitzero"`
	Stopped  bool       `json:",omitzero"`
	// ChangedBy is who deployed Current or rolled back to it. It is stored since any server may be the first to publish the schedule.
	ChangedBy string `json:",omitzero"`
	// Offers has one offer for each watched folder, newest last.
	Offers []offer `json:",omitzero"`

	version int64 // This is the version of its record, or 0 if there is none.
}

// An offer is the content that a watched folder last deployed.
type offer struct{ Folder, Digest string }

func scriptKey(ref Ref) string { return keyspace.Script + ref.key() }

// decodeDefinition reads a script's record. A damaged one is no error, so that it can be listed, replaced or deleted.
func decodeDefinition(r store.Record) *definition {
	d, _ := codec.Sound[definition](r.Value)
	if d.Current == nil {
		t, name, _ := strings.Cut(strings.TrimPrefix(r.Key, keyspace.Script), "/")
		d.Ref = Ref{name, Type(t)}
	}
	d.version = r.Version
	return &d
}

func allDefinitions(tx *txn.Tx) (all []*definition) {
	for _, r := range tx.ScanAll(keyspace.Script) {
		all = append(all, decodeDefinition(r))
	}
	return all
}

// deployed reads a script that must have a current version.
func deployed(tx *txn.Tx, ref Ref) (*definition, error) {
	if ref.Type == Declared {
		return nil, refusal.State("%q is declared in a server's config, and changes only there", ref)
	}
	d, _ := txn.ReadJSON[definition](tx, scriptKey(ref))
	if d.Current == nil {
		tx.Fail(notFound(ref))
	}
	return &d, tx.Err
}

// resolve returns the type and the spelling of an existing script.
func resolve(tx *txn.Tx, ref Ref) (Ref, error) {
	if checkName(ref.Name) != nil {
		return ref, notFound(ref)
	}
	var found []Ref
	for _, t := range []Type{Triggered, Continuous} {
		if ref.Type != "" && ref.Type != t {
			continue
		}
		if r := tx.Record(scriptKey(Ref{ref.Name, t})); r.Exists {
			found = append(found, decodeDefinition(r.Record).Ref)
		}
	}
	if ref.Type == "" || ref.Type == Declared {
		for _, p := range presences(tx) {
			if state, ok := p.Scripts[Ref{ref.Name, Declared}.key()]; ok {
				found = append(found, state.Ref)
				break
			}
		}
	}
	switch {
	case tx.Err != nil || len(found) == 0:
		return ref, cmp.Or(tx.Err, notFound(ref))
	case len(found) > 1:
		return ref, refusal.Invalid("both %q and %q exist; say which type is meant", found[0], found[1])
	}
	return found[0], nil
}

// edit applies a rule to a script's record, once. If the rule reports a change, the same commit removes
// the files of the versions that it has dropped, and the whole script if it has left no current version.
func (c *Client) edit(ctx context.Context, ref Ref, rule func(*txn.Tx, *definition) (changed bool, err error)) error {
	var tried store.Record // This has the version that the last try read, and the value that it wrote.
	return c.db.Update(ctx, func(tx *txn.Tx) error {
		record := tx.Record(scriptKey(ref))
		if tx.Unsure && record.Version != tried.Version {
			if bytes.Equal(record.Value, tried.Value) {
				return nil
			}
			return store.ErrUnknown // Someone else has written, either after our change or instead of it.
		}
		d := decodeDefinition(record.Record)
		before := d.releases()
		changed, err := rule(tx, d)
		if err != nil && tx.Unsure {
			return store.ErrUnknown // The lost commit may have arrived since the record was read, so Update must look again.
		}
		if err != nil || !changed {
			return err
		}
		for _, old := range before {
			if !slices.ContainsFunc(d.releases(), func(r *release) bool { return r.Bundle == old.Bundle }) {
				tx.DeletePrefix(chunks.Prefix(old.Bundle))
			}
		}
		if d.Current == nil {
			record.Delete()
			tx.DeletePrefix(journal.Stream(ref.key()).Prefix())
		} else {
			txn.WriteJSON(tx, record.Key, *d, 0)
		}
		tried = record.Record
		announce(tx)
		return nil
	})
}

// change edits a script that must have a current version, and then publishes it.
func (c *Client) change(ctx context.Context, ref Ref, rule func(*definition) error) error {
	err := c.edit(ctx, ref, func(tx *txn.Tx, d *definition) (bool, error) {
		if _, err := deployed(tx, ref); err != nil {
			return false, err
		}
		return true, rule(d)
	})
	if err != nil {
		return err
	}
	return c.publish(ctx, ref)
}

// announce has all runners read the scripts and the site again once tx is committed.
func announce(tx *txn.Tx) {
	tx.Record(keyspace.ScriptRevision).Put(nil, 0)
	tx.Control = true
}

// A patientStore waits out an outage when it reads records, so that one does not
// spend a run's only attempt before its process has started.
type patientStore struct{ store.Store }

func (s patientStore) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	for {
		limited, cancel := context.WithTimeout(ctx, storePatience)
		found, err := s.Store.Records(limited, keys)
		cancel()
		if err == nil || !wake.Sleep(ctx, pollEvery) {
			return found, err
		}
	}
}
