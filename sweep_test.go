package errand_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lifecycle"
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
