package errand

import (
	"bytes"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// ID names a job or a batch. It is a version 7 UUID, so later IDs sort after
// earlier ones.
type ID [16]byte

// ParseID reads an ID as String writes it.
func ParseID(text string) (ID, error) {
	id, err := uuid.Parse(text)
	if err != nil {
		return ID{}, refusal.Invalid("%.60q is not a job's ID, which looks like 019b7f3e-5c1a-7d42-9a31-6f0c2b8e4d17", text)
	}
	return ID(id), nil
}

func (id ID) String() string { return uuid.UUID(id).String() }

// Compare orders IDs, earlier ones first.
func (id ID) Compare(other ID) int { return bytes.Compare(id[:], other[:]) }

// IsZero reports whether id names no job.
func (id ID) IsZero() bool { return id == ID{} }

// MarshalText returns the ID as String does.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads an ID as [ParseID] does.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}

func storeIDs(ids []ID) []store.ID {
	converted := make([]store.ID, len(ids))
	for i, id := range ids {
		converted[i] = store.ID(id)
	}
	return converted
}
