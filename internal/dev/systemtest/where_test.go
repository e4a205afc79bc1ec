package systemtest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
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
	r := newStory(t, "memory:")
	kind := errand.Define[int]("moving")
	oldest := r.MustEnqueue(kind.With(0, errand.Delay(testrig.Patience)))
	const others = 1500 // more than a page
	_, err := r.EnqueueMany(r.Ctx, slices.Repeat([]errand.Request{kind.With(1)}, others))
	r.Check(err)

	client := errand.NewClient(meddlingStore{r.Store(), sync.OnceFunc(func() { r.Check(r.RunNow(r.Ctx, oldest)) })})
	n, err := client.CancelWhere(r.Ctx, errand.Filter{Kinds: []string{kind.Name()}})
	r.Check(err)
	if state := r.MustJob(oldest).State; n != others+1 || state != errand.Cancelled {
		t.Errorf("%d jobs were cancelled, and the one that moved is %s", n, state)
	}
}

// blinkingStore misses the jobs of its first listing, as a store may those that move during it.
type blinkingStore struct {
	store.Store
	blinked *atomic.Bool
}

func (s blinkingStore) Jobs(ctx context.Context, f store.Filter, p store.Page) ([]store.Job, string, error) {
	if !s.blinked.Swap(true) {
		return nil, "", nil
	}
	return s.Store.Jobs(ctx, f, p)
}

func TestCancelWhereLooksAgainAfterFindingNothing(t *testing.T) {
	r := newStory(t, "memory:")
	id := r.MustEnqueue(chore.With("the only one"))
	n, err := errand.NewClient(blinkingStore{r.Store(), new(atomic.Bool)}).CancelWhere(r.Ctx, errand.Filter{Kinds: []string{chore.Name()}})
	r.Check(err)
	if state := r.MustJob(id).State; n != 1 || state != errand.Cancelled {
		t.Errorf("%d jobs were cancelled, and the one that was missed is %s", n, state)
	}
}
