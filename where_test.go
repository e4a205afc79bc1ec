package errand_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

// meddlingStore runs meddle before its first commit.
type meddlingStore struct {
	store.Store
	meddle func()
}

func (s meddlingStore) Commit(ctx context.Context, c store.Change) error {
	s.meddle()
	return s.Store.Commit(ctx, c)
}

func TestCancelWhereFindsAJobThatMovesDuringTheWalk(t *testing.T) {
	r := newRig(t, "memory:")
	kind := errand.Define[int]("moving")
	oldest := r.enqueue(kind.With(0, errand.Delay(patience)))
	const others = 1500 // more than a page
	_, err := r.EnqueueMany(r.ctx, slices.Repeat([]errand.Request{kind.With(1)}, others))
	r.check(err)

	client := errand.NewClient(meddlingStore{r.Store(), sync.OnceFunc(func() { r.check(r.RunNow(r.ctx, oldest)) })})
	n, err := client.CancelWhere(r.ctx, errand.Filter{Kinds: []string{kind.Name()}})
	r.check(err)
	if state := r.job(oldest).State; n != others+1 || state != errand.Cancelled {
		t.Errorf("%d jobs were cancelled, and the one that moved is %s", n, state)
	}
}
