package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// A call too large for one write is staged: its drafts go into records, where
// nobody sees them, and one last commit decides that they count. The caller then
// turns them into jobs. The stage is due, so that if the caller dies a server
// finishes a committed stage and clears any other.

const (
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

func stagePartPrefix(key string) string     { return keyspace.StagePart + key[len(keyspace.Stage):] + "/" }
func stagePartKey(key string, n int) string { return fmt.Sprintf("%s%08x", stagePartPrefix(key), n) }

func (e *Engine) stage(ctx context.Context, c *call) error {
	key, parts := keyspace.Stage+keyspace.Hex(job.NewID()), txn.Split(c.drafts, (*job.Job).Weight)
	repeated := false
	check := func(tx *Tx) error {
		repeated = tx.repeats(c)
		if repeated {
			return tx.checkRepeat(c)
		}
		return tx.checkCall(c)
	}
	if err := e.Update(ctx, check); err != nil || repeated {
		return err
	}
	errCleared := errors.New("errand: storing the jobs took so long that they were given up")
	for n := 1; n < len(parts); n++ {
		value := job.EncodeDrafts(parts[n])
		err := e.Update(ctx, func(tx *Tx) error {
			if _, exists := txn.ReadJSON[stage](tx.Tx, key); !exists && n > 1 {
				return errCleared
			}
			txn.WriteJSON(tx.Tx, key, stage{Parts: n + 1}, tx.Now.Add(stagingPatience))
			tx.Record(stagePartKey(key, n)).Put(value, 0)
			tx.MarkClock()
			tx.Bulky = true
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

	err := e.Update(ctx, func(tx *Tx) error {
		s, exists := txn.ReadJSON[stage](tx.Tx, key)
		if s.Committed || tx.Unsure && !exists && (repeated || tx.unpacked(parts)) {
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
		err := e.Update(ctx, func(tx *Tx) error {
			if s, _ := txn.ReadJSON[stage](tx.Tx, key); s.Next == n {
				tx.unpack(key, s, parts[n], ids)
			} else if hasKeys(parts[n]) {
				tx.landed(parts[n], ids) // A server was quicker, and has stored the duplicates too.
			}
			return nil
		})
		if err != nil && e.InTx() {
			return err
		}
		if err != nil && slices.ContainsFunc(slices.Concat(parts[n:]...), func(j *job.Job) bool { return j.AsksIfDuplicate && j.HasKeys() }) {
			return errors.Join(err, store.ErrUnknown) // Nobody knows yet which of them are duplicates.
		}
		if err != nil {
			break // The jobs are safe, and servers do the rest.
		}
	}
	return nil
}

// giveUpStage frees at once the room that a refused call took, and returns full.
func (e *Engine) giveUpStage(ctx context.Context, key string, full error) error {
	_, _ = Each(ctx, e, func(tx *Tx, _ []string) { tx.clearStage(key) }, []string{key}) // Failing that, a server does it later.
	return full
}

// unpacked reports whether servers have turned a missing stage into jobs, rather than cleared
// it. They store duplicates too, so the first job of some part then exists.
func (tx *Tx) unpacked(parts [][]*job.Job) bool {
	return slices.ContainsFunc(parts, func(part []*job.Job) bool { return tx.Job(part[0].ID) != nil })
}

// unpack turns the next part of a stage into jobs. With nil ids, nobody is there
// to be told of duplicates.
func (tx *Tx) unpack(key string, s stage, drafts []*job.Job, ids []store.ID) {
	keepDuplicates := s.Graph || ids == nil
	if ids == nil {
		ids = make([]store.ID, len(drafts))
	}
	if tx.Repeat && !tx.DB.InTx() && !hasKeys(drafts) {
		for _, draft := range drafts {
			tx.addUnresolved(draft.Clone()) // see writeRelated
		}
	} else {
		tx.prefetchDrafts(drafts)
		tx.admitDrafts(drafts, ids, keepDuplicates)
	}
	tx.DeletePrefix(stagePartKey(key, s.Next))
	s.Next++
	if s.Next < s.Parts {
		txn.WriteJSON(tx.Tx, key, s, tx.Now.Add(unpackingPatience))
	} else {
		tx.Record(key).Delete()
	}
}

func (tx *Tx) clearStage(key string) {
	tx.Record(key).Delete()
	tx.DeletePrefix(stagePartPrefix(key))
}

// ResumeStages takes over stages whose callers have gone quiet.
func (tx *Tx) ResumeStages(keys []string) {
	for _, key := range keys {
		tx.resumeStage(key)
	}
}

func (tx *Tx) resumeStage(key string) {
	s, exists := txn.ReadJSON[stage](tx.Tx, key)
	if !exists || !s.Committed {
		tx.clearStage(key)
		return
	}
	drafts, err := job.DecodeDrafts(tx.Record(stagePartKey(key, s.Next)).Value)
	tx.Fail(err)
	if tx.Err != nil {
		return
	}
	tx.unpack(key, s, drafts, nil)
	if r := tx.Record(key); r.Exists {
		r.Due = tx.Now
	}
}
