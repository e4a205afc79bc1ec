package chunks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/store"
)

const (
	chunkSize = 1 << 20
	// abandonedAfter is when an upload that became no version is taken to have crashed.
	abandonedAfter = 24 * time.Hour
)

// Prefix starts the keys of a bundle's chunks.
func Prefix(id string) string { return keyspace.ScriptBundle + id + "/" }

func chunkKey(id string, n int) string { return fmt.Sprintf("%s%06d", Prefix(id), n) }

// Upload stores a packed bundle under a new ID, with a mark that says that no script has it yet.
// The commit that puts the bundle to use removes the mark.
func Upload(ctx context.Context, db *txn.DB, id string, now time.Time, packed io.Reader) error {
	for n := 0; ; n++ {
		chunk, err := io.ReadAll(io.LimitReader(packed, chunkSize))
		if err != nil || len(chunk) == 0 {
			return err
		}
		err = db.Update(ctx, func(tx *txn.Tx) error {
			if tx.Record(chunkKey(id, n)).Exists { // An earlier try has stored it.
				return nil
			}
			if n == 0 {
				txn.WriteJSON(tx, keyspace.ScriptUpload+id, now, 0)
			}
			tx.Record(chunkKey(id, n)).Put(chunk, 0)
			tx.Bulky = true
			return nil
		})
		if err != nil {
			return err
		}
	}
}

// DropUploads removes the given upload unless it is in use, and any that have been abandoned.
// A later deploy removes what this one fails to.
func DropUploads(ctx context.Context, db *txn.DB, own string, now time.Time) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_ = db.Update(ctx, func(tx *txn.Tx) error {
		for _, mark := range tx.ScanAll(keyspace.ScriptUpload) {
			began, _ := codec.Sound[time.Time](mark.Value)
			if id := strings.TrimPrefix(mark.Key, keyspace.ScriptUpload); id == own || now.Sub(began) > abandonedAfter {
				tx.AdoptRecords(mark) // The guard keeps the chunks if a deploy takes the mark meanwhile.
				tx.Record(mark.Key).Delete()
				tx.DeletePrefix(Prefix(id))
			}
		}
		return nil
	})
}

// Unpack writes a stored bundle into a folder, as [bundle.Unpack] does. The digest is for its errors.
func Unpack(ctx context.Context, db *txn.DB, id, digest, dir string, intact func(string) bool) ([]string, error) {
	names, err := bundle.Unpack(&chunkReader{ctx: ctx, store: db.Store, id: id}, dir, intact)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("a part of it is no longer in the store")
	}
	if err != nil {
		return nil, fmt.Errorf("unpacking version %.12s: %w", digest, err)
	}
	return names, nil
}

type chunkReader struct {
	ctx   context.Context
	store store.Store
	id    string
	next  int
	left  []byte
}

func (r *chunkReader) Read(p []byte) (int, error) {
	if len(r.left) == 0 {
		found, err := r.store.Records(r.ctx, []string{chunkKey(r.id, r.next)})
		if err != nil {
			return 0, err
		}
		r.left, r.next = found[0].Value, r.next+1
		if len(r.left) == 0 {
			return 0, io.EOF
		}
	}
	n := copy(p, r.left)
	r.left = r.left[n:]
	return n, nil
}
