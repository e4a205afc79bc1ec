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
