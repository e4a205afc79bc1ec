// Package records keeps JSON values in a store's records.
package records

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/errand/errand/store"
)

// Typed is a record with its JSON decoded. An absent one has the zero value.
type Typed[T any] struct {
	Record store.Record
	Value  T
}

// Exists reports whether the record was in the store.
func (s *Typed[T]) Exists() bool { return s.Record.Version != 0 }

// Encoded returns the record that writes the value, guarded by the version read.
func (s *Typed[T]) Encoded() store.Record {
	r := s.Record
	r.Value, _ = json.Marshal(s.Value) // Ours are all plain data.
	return r
}

// Decode reads a record.
func Decode[T any](r store.Record) (s Typed[T], err error) {
	s.Record = r
	if s.Exists() {
		if err := json.Unmarshal(r.Value, &s.Value); err != nil {
			return Typed[T]{Record: r}, fmt.Errorf("the record %q is %w: %w", r.Key, ErrDamaged, err)
		}
	}
	return s, nil
}

// ErrDamaged means that a record is not the JSON expected.
var ErrDamaged = errors.New("damaged")

// Load reads the record of a key.
func Load[T any](ctx context.Context, s store.Store, key string) (Typed[T], error) {
	found, err := s.Records(ctx, []string{key})
	if err != nil {
		return Typed[T]{}, err
	}
	return Decode[T](found[0])
}

// LoadOrReset is Load for a record that is about to be replaced: damage is no error.
func LoadOrReset[T any](ctx context.Context, s store.Store, key string) (Typed[T], error) {
	found, err := Load[T](ctx, s, key)
	if errors.Is(err, ErrDamaged) {
		err = nil
	}
	return found, err
}

// LoadAll reads the records under a prefix. It gives a damaged record the zero value, so that it blocks no other.
func LoadAll[T any](ctx context.Context, s store.Store, prefix string) (all []Typed[T], err error) {
	const page = 200
	for from := prefix; ; {
		found, err := s.Scan(ctx, from, store.PrefixEnd(prefix), page)
		for _, r := range found {
			decoded, _ := Decode[T](r)
			all, from = append(all, decoded), r.Key+"\x00"
		}
		if err != nil || len(found) < page {
			return all, err
		}
	}
}

// UntilSettled repeats a read and its guarded write while others get in between.
func UntilSettled(ctx context.Context, attempt func() error) error {
	for {
		if err := attempt(); !errors.Is(err, store.ErrConflict) || ctx.Err() != nil {
			return err
		}
	}
}
