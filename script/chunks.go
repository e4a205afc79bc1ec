package script

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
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

func chunkPrefix(id string) string     { return keyspace.ScriptBundle + id + "/" }
func chunkKey(id string, n int) string { return fmt.Sprintf("%s%06d", chunkPrefix(id), n) }

// upload stores a packed bundle as r.Bundle, with a mark that says that no script has it yet.
// The commit that puts the bundle to use removes the mark.
func (c *Client) upload(ctx context.Context, r *release, packed io.Reader) error {
	r.Bundle = rand.Text()
	for n := 0; ; n++ {
		chunk, err := io.ReadAll(io.LimitReader(packed, chunkSize))
		if err != nil || len(chunk) == 0 {
			return err
		}
		err = c.db.Update(ctx, func(tx *txn.Tx) error {
			if tx.Record(chunkKey(r.Bundle, n)).Exists { // An earlier try has stored it.
				return nil
			}
			if n == 0 {
				txn.WriteJSON(tx, keyspace.ScriptUpload+r.Bundle, r.Deployed, 0)
			}
			tx.Record(chunkKey(r.Bundle, n)).Put(chunk, 0)
			tx.Bulky = true
			return nil
		})
		if err != nil {
			return err
		}
	}
}

// dropUploads removes the upload of r unless it is in use, and any that have been abandoned.
// A later deploy removes what this one fails to.
func (c *Client) dropUploads(ctx context.Context, r *release) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storePatience)
	defer cancel()
	_ = c.db.Update(ctx, func(tx *txn.Tx) error {
		for _, mark := range tx.ScanAll(keyspace.ScriptUpload) {
			began, _ := codec.Sound[time.Time](mark.Value)
			if id := strings.TrimPrefix(mark.Key, keyspace.ScriptUpload); id == r.Bundle || r.Deployed.Sub(began) > abandonedAfter {
				tx.AdoptRecords(mark) // The guard keeps the chunks if a deploy takes the mark meanwhile.
				tx.Record(mark.Key).Delete()
				tx.DeletePrefix(chunkPrefix(id))
			}
		}
		return nil
	})
}

// download unpacks a release into a folder, as [bundle.Unpack] does.
func (c *Client) download(ctx context.Context, r *release, dir string, intact func(string) bool) ([]string, error) {
	names, err := bundle.Unpack(&chunkReader{ctx: ctx, store: c.db.Store, id: r.Bundle}, dir, intact)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("a part of it is no longer in the store")
	}
	if err != nil {
		return nil, fmt.Errorf("unpacking version %.12s: %w", r.Digest, err)
	}
	return names, nil
}

// stored returns the files of a release as a source.
func (c *Client) stored(ctx context.Context, r *release) Source {
	return Source{func(use func(*bundle.Bundle) error) error {
		dir, err := os.MkdirTemp("", "errand-bundle-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if _, err := c.download(ctx, r, dir, func(string) bool { return false }); err != nil {
			return err
		}
		return FromPath(dir).with(use)
	}}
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
