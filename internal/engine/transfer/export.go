package transfer

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"strings"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/graph"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Progress hears how many jobs and records a stage of the work has got through.
type Progress func(stage string, items int)

// Export writes the store's unfinished and failed jobs, or with all every job,
// and the records that go with them. It changes nothing.
//
// A store has no snapshots, so Export refuses one that is in use, and compares it
// before and after. If it fails, what it wrote has no end, and Open refuses it.
func Export(ctx context.Context, s store.Store, out io.Writer, all bool, progress Progress) (Summary, error) {
	db := txn.New(s)
	// The first look fails fast, and the second covers what came during the survey.
	if err := db.Update(ctx, checkStill); err != nil {
		return Summary{}, err
	}
	before, err := survey(ctx, s, "Reading", progress)
	if err == nil {
		err = db.Update(ctx, checkStill)
	}
	if err != nil {
		return Summary{}, err
	}

	w := newWriter(out)
	tx := db.Read(ctx)
	if err := copyOut(ctx, s, &selection{all: all || before.hidesParents, tx: tx, needs: graph.NewNeeds(tx)}, w, progress); err != nil {
		return Summary{}, err
	}
	after, err := survey(ctx, s, "Checking", progress)
	if err != nil {
		return Summary{}, err
	}
	if after != before {
		return Summary{}, refusal.State("the store changed during the export; stop every program that enqueues or works on it, and export again")
	}
	return w.end()
}

// checkStill refuses a store that a server or an import is changing.
func checkStill(tx *txn.Tx) error {
	tx.FailIfImporting()
	return cluster.CheckNone(tx)
}

func copyOut(ctx context.Context, s store.Store, selection *selection, w *writer, progress Progress) error {
	err := walkJobs(ctx, s, true, func(page []store.Job) error {
		page, err := selection.Jobs(page)
		for i := 0; i < len(page) && err == nil; i++ {
			err = w.write(jobLine(&page[i]))
		}
		progress("Exporting", w.Jobs())
		return err
	})
	if err != nil {
		return err
	}
	return walkRecords(ctx, s, func(page []store.Record) error {
		page, err := selection.Records(page)
		for i := 0; i < len(page) && err == nil; i++ {
			err = w.write(line{Record: &record{[]byte(page[i].Key), page[i].Value, page[i].Due}})
		}
		progress("Exporting", w.Jobs()+w.Records)
		return err
	})
}

// A state is a store in brief. Versions never repeat, so if two surveys agree,
// nothing changed between them.
type state struct {
	versions     [sha256.Size]byte
	hidesParents bool
}

func survey(ctx context.Context, s store.Store, stage string, progress Progress) (found state, err error) {
	hash, items := sha256.New(), 0
	note := func(name []byte, version int64) {
		hash.Write(binary.BigEndian.AppendUint64(name, uint64(version)))
		items++
	}
	err = walkJobs(ctx, s, false, func(page []store.Job) error {
		for _, j := range page {
			note(j.ID[:], j.Version)
			found.hidesParents = found.hidesParents || hidesParents(j)
		}
		progress(stage, items)
		return nil
	})
	if err != nil {
		return found, err
	}
	err = walkRecords(ctx, s, func(page []store.Record) error {
		for _, r := range page {
			note([]byte(r.Key), r.Version)
			found.hidesParents = found.hidesParents || strings.HasPrefix(r.Key, keyspace.Stage) // Its drafts may have parents.
		}
		progress(stage, items)
		return nil
	})
	hash.Sum(found.versions[:0])
	return found, err
}

// A page is counted in items, which can have a few bytes or a few MiB. So pages
// start small and grow while they stay light.
const (
	smallestPage = 4
	largestPage  = 512
	lightPage    = 2 << 20
	// Any page of records may run into a script's bundle, which is hundreds of a MiB each.
	largestRecordPage = 64
)

func nextPage(size, bytes int) int {
	if bytes > lightPage {
		return max(smallestPage, size*lightPage/bytes)
	}
	return min(2*size, largestPage)
}

// walkJobs passes every job to each, in the order in which ties are claimed.
func walkJobs(ctx context.Context, s store.Store, withArgs bool, each func([]store.Job) error) error {
	var pager txn.Pager
	for q := (store.Page{WithArgs: withArgs, Limit: largestPage}); ; {
		page, cursor, err := pager.Read(ctx, s, txn.Matching("", store.Filter{Order: store.Oldest}), q)
		if err != nil {
			return err
		}
		if err := each(page); err != nil || cursor == "" {
			return err
		}
		q.Cursor = cursor
	}
}

// afterAllKeys is longer than a key can be.
var afterAllKeys = strings.Repeat("\xff", 1025)

// walkRecords passes every record to each, in order of key.
func walkRecords(ctx context.Context, s store.Store, each func([]store.Record) error) error {
	for from, limit := "", smallestPage; ; {
		page, err := s.Scan(ctx, from, afterAllKeys, limit)
		if err != nil || len(page) == 0 {
			return err
		}
		bytes := 0
		for i := range page {
			bytes += len(page[i].Value)
		}
		from, limit = page[len(page)-1].Key+"\x00", min(nextPage(limit, bytes), largestRecordPage)
		if err := each(page); err != nil {
			return err
		}
	}
}
