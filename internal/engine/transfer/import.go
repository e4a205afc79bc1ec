package transfer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// The bounds of one write.
const (
	writeItems = 1000
	writeBytes = 4 << 20
)

// writeTries is how often a write may conflict before its lines count as taken. A
// producer that publishes its kinds, or a lock, spoils it only in passing.
const writeTries = 5

// File is an export that has been read to its end and found sound.
type File struct {
	Summary
	content io.ReadSeeker
}

// Open checks an export. What is wrong with it matches refusal.ErrInvalid.
func Open(content io.ReadSeeker, progress Progress) (*File, error) {
	items := 0
	summary, err := read(content, func(line) error {
		items++
		if items%writeItems == 0 {
			progress("Checking", items)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &File{summary, content}, nil
}

// A bookmark says how far an import has come. Each write moves it, so that no
// line is stored twice, whatever was interrupted or ran at the same time.
type bookmark struct {
	Digest string
	Lines  int `json:",omitzero"`
}

func (b bookmark) encode() []byte {
	value, _ := json.Marshal(b) // it is plain data
	return value
}

func bookmarkIn(r store.Record) (b bookmark) {
	_ = json.Unmarshal(r.Value, &b) // an absent or damaged one is of no export
	return b
}

// ErrImported means that the store has had this export already, and nothing was done.
var ErrImported = errors.New("the store has had this export already")

// Import puts the export into an empty store, or goes on where an earlier call
// stopped. No server can start on the store until it has returned nil.
func (f *File) Import(ctx context.Context, s store.Store, progress Progress) error {
	im := importer{store: s, digest: f.Digest}
	if err := im.begin(ctx); err != nil {
		return err
	}
	if _, err := f.content.Seek(0, io.SeekStart); err != nil {
		return err
	}
	stored, lines := bookmarkIn(im.mark).Lines, 0
	again, err := read(f.content, func(l line) error {
		lines++
		if lines <= stored || !im.add(l) {
			return nil
		}
		progress("Importing", lines)
		return im.flush(ctx, lines)
	})
	if errors.Is(err, refusal.ErrInvalid) || err == nil && again != f.Summary {
		err = refusal.State("the export changed while it was read; import it again, into a new store")
	}
	if err == nil {
		err = im.flush(ctx, lines)
	}
	if err == nil {
		err = im.finish(ctx)
	}
	if err != nil && !refusal.Is(err) {
		return fmt.Errorf("%w: %w", ErrUnfinished, err)
	}
	return err
}

// ErrUnfinished is wrapped by the error of an import that can be resumed.
var ErrUnfinished = errors.New("the import did not finish")

type importer struct {
	store  store.Store
	digest string
	mark   store.Record // the bookmark, as last read
	done   store.Record

	pending store.Change
	bytes   int
}

func (im *importer) readMarks(ctx context.Context) error {
	found, err := im.store.Records(ctx, []string{keyspace.Importing, keyspace.LastImported})
	if err == nil {
		im.mark, im.done = found[0], found[1]
	}
	return err
}

func (im *importer) begin(ctx context.Context) error {
	err := im.readMarks(ctx)
	if err == nil && im.mark.Version == 0 {
		if bookmarkIn(im.done).Digest == im.digest {
			return ErrImported
		}
		if err = im.checkEmpty(ctx); err == nil {
			err = txn.New(im.store).Update(ctx, im.keepServersOut)
		}
		if err == nil {
			err = im.readMarks(ctx)
		}
	}
	switch {
	case err != nil:
		return err
	case im.mark.Version == 0:
		return errRival
	case bookmarkIn(im.mark).Digest != im.digest:
		return refusal.State("this store holds part of another export; finish with that one, or import into a new store")
	}
	return nil
}

// keepServersOut stores the first bookmark, unless another import has begun or ended meanwhile.
func (im *importer) keepServersOut(tx *txn.Tx) error {
	if tx.Record(keyspace.LastImported).Version != im.done.Version {
		return nil
	}
	if r := tx.Record(keyspace.Importing); !r.Exists {
		r.Put(bookmark{Digest: im.digest}.encode(), 0)
	}
	return cluster.UnregisterAll(tx)
}

func (im *importer) checkEmpty(ctx context.Context) error {
	has := func(what string) error {
		return refusal.State("%s already has %s, and stores cannot be merged; name a new one with --store: another file, "+
			"?schema= on PostgreSQL or ?prefix= on Redis", im.store.Traits().Name, what)
	}
	counts, err := im.store.Counts(ctx)
	if err != nil {
		return err
	}
	if len(counts) > 0 {
		return has("jobs")
	}
	return walkRecords(ctx, im.store, func(page []store.Record) error {
		for _, r := range page {
			switch class, _, _ := strings.Cut(r.Key, "/"); {
			case mayReplace(r.Key):
			case class == "schedule", class == "script":
				return has(class + "s")
			default:
				return has(fmt.Sprintf("the record %q", r.Key))
			}
		}
		return nil
	})
}

func mayReplace(key string) bool {
	export := keyspace.ClassOf(key).Export
	return export == keyspace.Replaces || export == keyspace.Stays
}

// add puts a line in the next write, and reports whether that is full.
func (im *importer) add(l line) (full bool) {
	c := &im.pending
	if j := l.Job; j != nil {
		c.PutJobs = append(c.PutJobs, j.stored())
		im.bytes += len(j.Args) + len(j.Meta) + 200*len(j.Labels)
	} else {
		c.PutRecords = append(c.PutRecords, store.Record{Key: string(l.Record.Key), Value: l.Record.Value, Due: l.Record.Due})
		im.bytes += len(l.Record.Key) + len(l.Record.Value)
	}
	return len(c.PutJobs)+len(c.PutRecords) >= writeItems || im.bytes >= writeBytes
}

// flush stores the pending lines, the last of which has the given number.
func (im *importer) flush(ctx context.Context, lines int) error {
	c, mark := im.pending, im.mark
	im.pending, im.bytes = store.Change{}, 0
	mark.Value = bookmark{im.digest, lines}.encode()
	// Without Bulky, Redis would take records beyond its maxmemory.
	c.PutRecords, c.Bulky = append(c.PutRecords, mark), true
	for range writeTries {
		if err := im.takeVersions(ctx, c.PutRecords[:len(c.PutRecords)-1]); err != nil {
			return err
		}
		failure := im.store.Commit(ctx, c)
		if failure != nil && !errors.Is(failure, store.ErrConflict) {
			return failure
		}
		switch err := im.readMarks(ctx); {
		case err != nil:
			return err
		case failure == nil && bookmarkIn(im.mark).Lines == lines:
			return nil
		case im.mark.Version != mark.Version:
			return errRival
		}
	}
	return refusal.State("another program wrote to this store during the import, and took a key or a limit that the export has too; " +
		"stop it, and import into a new store")
}

var errRival = refusal.State("another import got to the store first; let it finish")

// takeVersions lets records go over those that they may replace.
func (im *importer) takeVersions(ctx context.Context, records []store.Record) error {
	var keys []string
	var indexes []int
	for i, r := range records {
		if mayReplace(r.Key) {
			keys, indexes = append(keys, r.Key), append(indexes, i)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	found, err := im.store.Records(ctx, keys)
	for i, r := range found {
		records[indexes[i]].Version = r.Version
	}
	return err
}

func (im *importer) finish(ctx context.Context) error {
	im.done.Value = bookmark{Digest: im.digest}.encode()
	err := im.store.Commit(ctx, store.Change{DeleteRecords: []store.Record{im.mark}, PutRecords: []store.Record{im.done}})
	if errors.Is(err, store.ErrConflict) {
		return errRival
	}
	return err
}
