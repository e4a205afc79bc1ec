package search

import (
	"context"
	"slices"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// Get returns one job, or the original if that is void.
func Get(ctx context.Context, db *txn.DB, id store.ID, withArgs bool) (*job.Job, error) {
	found, err := GetAll(ctx, db, []store.ID{id}, withArgs)
	switch j := found[id]; {
	case err != nil:
		return nil, err
	case j == nil:
		return nil, job.Missing(id)
	case j.Void:
		return Get(ctx, db, j.DuplicateOf, withArgs)
	default:
		return j, nil
	}
}

// GetAll returns those of some jobs that exist, by ID, however large they are. A void
// job is among them if it stands for another.
func GetAll(ctx context.Context, db *txn.DB, ids []store.ID, withArgs bool) (map[store.ID]*job.Job, error) {
	var jobs []*job.Job
	for some := range slices.Chunk(slices.Compact(slices.SortedFunc(slices.Values(ids), compareIDs)), job.MaxParents) {
		found, err := db.Store.JobsByID(ctx, some, withArgs, 0)
		if err != nil {
			return nil, err
		}
		for _, stored := range found {
			if j := job.Load(stored); !j.Erasing && (!j.Void || j.DuplicateOf != job.None) {
				jobs = append(jobs, j)
			}
		}
	}
	tx, byID := db.Read(ctx), make(map[store.ID]*job.Job, len(jobs))
	if withArgs {
		cluster.ReadKinds(tx).AddSecrets(jobs)
	}
	for _, j := range jobs {
		byID[j.ID] = j
	}
	return byID, tx.Err
}

// FollowDuplicates replaces the duplicates that a search names with their originals.
func FollowDuplicates(ctx context.Context, db *txn.DB, s *Query) error {
	named := append(slices.Clip(s.IDs), s.ChildOf)
	for _, label := range s.Labels {
		if id, ok := job.BatchOf(label); ok {
			named = append(named, id)
		}
	}
	for some := range slices.Chunk(named, scanPage) {
		tx := db.Read(ctx)
		tx.LoadJobs(some...)
		for _, j := range tx.Jobs {
			if j.DuplicateOf != job.None {
				s.replace(j)
			}
		}
		if tx.Err != nil {
			return tx.Err
		}
	}
	return nil
}

func (s *Query) replace(duplicate *job.Job) {
	if s.ChildOf == duplicate.ID {
		s.ChildOf = duplicate.DuplicateOf
	}
	if i := slices.Index(s.Labels, job.BatchLabel(duplicate.ID)); i >= 0 {
		s.Labels[i] = job.BatchLabel(duplicate.DuplicateOf)
	}
	for i, id := range s.IDs {
		if id == duplicate.ID && duplicate.Void {
			s.IDs[i] = duplicate.DuplicateOf
		}
	}
}
