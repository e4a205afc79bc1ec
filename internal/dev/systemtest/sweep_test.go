package systemtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/intercept"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

// overtaken lets something happen just before each commit that deletes jobs.
type overtaken struct {
	store.Store
	meanwhile func()
}

func (s overtaken) Commit(ctx context.Context, c store.Change) error {
	if len(c.DeleteJobs) > 0 {
		s.meanwhile()
	}
	return s.Store.Commit(ctx, c)
}

func TestTheSweepGetsThroughWhileOtherJobsStoreLogs(t *testing.T) {
	chatty := errand.Define[int]("chatty")
	tellStory(t, func(s *story) {
		testrig.Handle(s.Rig, chatty, func(ctx context.Context, _ int) error {
			errand.Logger(ctx).Info(strings.Repeat("log ", 1000))
			return nil
		})
		runOne := func() errand.ID {
			id := s.MustEnqueue(chatty.With(0))
			s.Works()
			return id
		}
		old := runOne()
		s.Jump(2 * time.Hour)
		var recent errand.ID
		sweeper := lifecycle.New(overtaken{s.Store(), func() { recent = runOne() }})
		// The cap has room for one log, so a size that still counted the old one would drop the new.
		s.Check(sweeper.Sweep(s.Ctx, cluster.Retention{Age: time.Hour, Count: 100, LogBytes: 6000}, 0))
		s.gone(old)
		s.Says(s.logOf(recent)[0], "log log")
	})
}

// refusalCounter counts the reads that were too large.
type refusalCounter struct {
	store.Store
	refused atomic.Int64
}

func newRefusalCounter(inner store.Store) *refusalCounter {
	c := new(refusalCounter)
	c.Store = intercept.JobReads(inner, func(ctx context.Context, read intercept.Read) ([]store.Job, error) {
		jobs, err := read(ctx)
		if errors.Is(err, store.ErrTooLarge) {
			c.refused.Add(1)
		}
		return jobs, err
	})
	return c
}

func TestTheSweepLearnsThatResultsAreLarge(t *testing.T) {
	t.Parallel()
	s := newStory(t, "memory:")
	kind := errand.Define[int]("large")
	testrig.Handle(s.Rig, kind, func(ctx context.Context, _ int) error { return errand.SetResult(ctx, strings.Repeat("x", 900<<10)) })
	s.AddAll(slices.Repeat([]errand.Request{kind.With(0)}, 30))
	s.Works()
	s.Jump(48 * time.Hour)
	counter := newRefusalCounter(s.Store())
	s.Client = errand.NewClient(counter)
	s.Works()
	s.Same("jobs left, and reads refused", []int64{int64(s.Total()), counter.refused.Load()}, []int64{0, 1})
}
