package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/errand/errand/store"
)

// A call too large for one write is staged: its drafts go into records, where
// nobody sees them, and one last commit decides that they count. The caller then
// turns them into jobs. The stage is due, so that if the caller dies a server
// finishes a committed stage and clears any other.

const (
	stagePrefix = "stage/"
	// The times for which a stage is left to its caller, before and after its commit.
	stagingPatience   = 5 * time.Minute
	unpackingPatience = 10 * time.Second
)

type stage struct {
	Parts     int
	Committed bool
	Next      int // the first part that is not jobs yet
	Graph     bool
}

func stagePartPrefix(key string) string     { return "staged/" + key[len(stagePrefix):] + "/" }
func stagePartKey(key string, n int) string { return fmt.Sprintf("%s%08x", stagePartPrefix(key), n) }

func (e *Engine) stage(ctx context.Context, c *call) error {
	key, parts := stagePrefix+hexID(NewID()), runs(c.drafts, (*Job).size)
	repeated := false
	check := func(tx *txn) error {
		repeated = tx.repeats(c)
		if repeated {
			return tx.checkRepeat(c)
		}
		return tx.checkCall(c)
	}
	if err := e.update(ctx, check); err != nil || repeated {
		return err
	}
	errCleared := errors.New("errand: storing the jobs took so long that they were given up")
	for n := 1; n < len(parts); n++ {
		value := encodeDrafts(parts[n])
		err := e.update(ctx, func(tx *txn) error {
			if _, exists := readJSON[stage](tx, key); !exists && n > 1 {
				return errCleared
			}
			writeJSON(tx, key, stage{Parts: n + 1}, tx.now.Add(stagingPatience))
			tx.record(stagePartKey(key, n)).put(value, 0)
			tx.markClock()
			tx.staging = true
			return nil
		})
		if errors.Is(err, store.ErrFull) {
			return e.giveUpStage(ctx, key, err)
		}
		if err != nil {
			// Whatever became of this write, no job was stored.
			return fmt.Errorf("errand: no job was stored: %s", err) //nolint:errorlint // must not wrap ErrUnknown
		}
	}

	err := e.update(ctx, func(tx *txn) error {
		s, exists := readJSON[stage](tx, key)
		if s.Committed || tx.unsure && !exists && (repeated || tx.unpacked(parts)) {
			return nil
		}
		if !exists && len(parts) > 1 {
			return errCleared
		}
		if err := check(tx); err != nil {
			return err
		}
		if repeated {
			tx.clearStage(key)
			return nil
		}
		tx.join(c.drafts)
		tx.unpack(key, stage{Parts: len(parts), Committed: true, Graph: c.graph}, parts[0], c.ids)
		return nil
	})
	if errors.Is(err, store.ErrFull) {
		return e.giveUpStage(ctx, key, err)
	}
	if err != nil || repeated {
		return err
	}

	ids := c.ids
	for n := 1; n < len(parts); n++ {
		ids = ids[len(parts[n-1]):]
		err := e.update(ctx, func(tx *txn) error {
			if s, _ := readJSON[stage](tx, key); s.Next == n {
				tx.unpack(key, s, parts[n], ids)
			} else if hasKeys(parts[n]) {
				tx.landed(parts[n], ids) // a server was quicker, and has stored the duplicates too
			}
			return nil
		})
		if err != nil && e.inTx {
			return err
		}
		if err != nil && slices.ContainsFunc(slices.Concat(parts[n:]...), func(j *Job) bool { return j.AsksIfDuplicate && j.HasKeys() }) {
			return errors.Join(err, store.ErrUnknown) // nobody knows yet which of them are duplicates
		}
		if err != nil {
			break // the jobs are safe, and servers do the rest
		}
	}
	return nil
}

// giveUpStage frees at once the room that a refused call took, and returns full.
func (e *Engine) giveUpStage(ctx context.Context, key string, full error) error {
	_ = e.tryAll(ctx, func(tx *txn) { tx.clearStage(key) }) // failing that, a server does it later
	return full
}

// unpacked tells a stage that servers have finished from one that they cleared.
// They store duplicates too, so the first job of some part is there.
func (tx *txn) unpacked(parts [][]*Job) bool {
	return slices.ContainsFunc(parts, func(part []*Job) bool { return tx.job(part[0].ID) != nil })
}

// unpack turns the next part of a stage into jobs. With nil ids, nobody is there
// to be told of duplicates.
func (tx *txn) unpack(key string, s stage, drafts []*Job, ids []store.ID) {
	keepDuplicates := s.Graph || ids == nil
	if ids == nil {
		ids = make([]store.ID, len(drafts))
	}
	if tx.repeat && !tx.e.inTx && !hasKeys(drafts) {
		for _, draft := range drafts {
			tx.addUnresolved(draft.clone()) // see writeRelated
		}
	} else {
		tx.prefetchDrafts(drafts)
		tx.admitDrafts(drafts, ids, keepDuplicates)
	}
	tx.deletePrefix(stagePartKey(key, s.Next), false)
	s.Next++
	if s.Next < s.Parts {
		writeJSON(tx, key, s, tx.now.Add(unpackingPatience))
	} else {
		tx.record(key).delete()
	}
}

func (tx *txn) clearStage(key string) {
	tx.record(key).delete()
	tx.deletePrefix(stagePartPrefix(key), false)
}

// resumeStage takes over a stage whose caller has gone quiet.
func (tx *txn) resumeStage(key string) {
	s, exists := readJSON[stage](tx, key)
	if !exists || !s.Committed {
		tx.clearStage(key)
		return
	}
	drafts, err := decodeDrafts(tx.record(stagePartKey(key, s.Next)).Value)
	tx.fail(err)
	if tx.err != nil {
		return
	}
	tx.unpack(key, s, drafts, nil)
	if r := tx.record(key); r.exists {
		r.Due = tx.now
	}
}
