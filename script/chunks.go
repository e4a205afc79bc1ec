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

	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/records"
	"github.com/errand/errand/store"
)

const (
	chunkSize = 1 << 20
	// abandonedAfter is when an upload that became no version is taken to have crashed.
	abandonedAfter = 24 * time.Hour
)

func chunkPrefix(id string) string     { return bundlePrefix + id + "/" }
func chunkKey(id string, n int) string { return fmt.Sprintf("%s%06d", chunkPrefix(id), n) }

// upload stores a packed bundle under a mark, which the commit that puts it to
// use removes. It returns the ID even with an error.
func (c *Client) upload(ctx context.Context, packed io.Reader, now time.Time) (id string, err error) {
	id = rand.Text()
	mark := records.Typed[time.Time]{Record: store.Record{Key: uploadPrefix + id}, Value: now}
	writes := []store.Record{mark.Encoded()}
	for n := 0; ; n++ {
		chunk, err := io.ReadAll(io.LimitReader(packed, chunkSize))
		if err != nil || len(chunk) == 0 {
			return id, err
		}
		writes = append(writes, store.Record{Key: chunkKey(id, n), Value: chunk})
		if err := c.store.Commit(ctx, store.Change{PutRecords: writes, Bulky: true}); err != nil {
			return id, err
		}
		writes = nil
	}
}

// dropUploads removes the given upload unless it is in use, and abandoned ones.
// What it fails to remove, a later deploy will.
func (c *Client) dropUploads(ctx context.Context, mine string, now time.Time) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storePatience)
	defer cancel()
	marks, _ := records.LoadAll[time.Time](ctx, c.store, uploadPrefix)
	for _, mark := range marks {
		if id := strings.TrimPrefix(mark.Record.Key, uploadPrefix); id == mine || now.Sub(mark.Value) > abandonedAfter {
			_ = c.store.Commit(ctx, store.Change{DeleteRecords: []store.Record{mark.Record}, DeletePrefixes: []string{chunkPrefix(id)}})
		}
	}
}

// download unpacks a release into a folder, as [bundle.Unpack] does.
func (c *Client) download(ctx context.Context, r *release, dir string, intact func(string) bool) ([]string, error) {
	names, err := bundle.Unpack(&chunkReader{ctx: ctx, store: c.store, id: r.Bundle}, dir, intact)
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
