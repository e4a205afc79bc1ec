package errand_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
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
		storyHandles(s, chatty, func(ctx context.Context, _ int) error {
			errand.Logger(ctx).Info(strings.Repeat("log ", 1000))
			return nil
		})
		runOne := func() errand.ID {
			id := s.enqueue(chatty.With(0))
			s.works()
			return id
		}
		old := runOne()
		s.jump(2 * time.Hour)
		var recent errand.ID
		sweeper := lifecycle.New(overtaken{s.Store(), func() { recent = runOne() }})
		// The cap has room for one log, so a size that still counted the old one would drop the new.
		s.check(sweeper.Sweep(s.ctx, lifecycle.Retention{Age: time.Hour, Count: 100, LogBytes: 6000}))
		s.gone(old)
		s.says(s.logOf(recent)[0], "log log")
	})
}

// refusalCounter counts the reads that were too large.
type refusalCounter struct {
	store.Store
	refused atomic.Int64
}

func (c *refusalCounter) Jobs(ctx context.Context, q store.Query) ([]store.Job, string, error) {
	jobs, cursor, err := c.Store.Jobs(ctx, q)
	if errors.Is(err, store.ErrTooLarge) {
		c.refused.Add(1)
	}
	return jobs, cursor, err
}

func TestTheSweepLearnsThatResultsAreLarge(t *testing.T) {
	t.Parallel()
	s := newStory(newRig(t, "memory:"))
	kind := errand.Define[int]("large")
	storyHandles(s, kind, func(ctx context.Context, _ int) error { return errand.SetResult(ctx, strings.Repeat("x", 900<<10)) })
	s.addAll(slices.Repeat([]errand.Request{kind.With(0)}, 30))
	s.works()
	s.jump(48 * time.Hour)
	counter := &refusalCounter{Store: s.Store()}
	s.Client = errand.NewClient(counter)
	s.works()
	s.same("jobs left, and reads refused", []int64{int64(s.total()), counter.refused.Load()}, []int64{0, 1})
}
