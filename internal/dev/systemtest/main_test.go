package systemtest

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
)

func TestMain(m *testing.M) { testserver.RunTests(m, 8) }

var chore = testrig.Chore

// A story is the shared rig with the steps that only this package's tests take.
type story struct{ *testrig.Rig }

func newStory(t *testing.T, url string) *story { return &story{testrig.New(t, url)} }

// tellStory runs test on all four stores.
func tellStory(t *testing.T, test func(s *story)) {
	t.Helper()
	testrig.OnEveryStore(t, func(r *testrig.Rig) { test(&story{r}) })
}

// tellInBubble runs test under synctest, on the stores that have no clock of their own.
func tellInBubble(t *testing.T, test func(s *story)) {
	t.Helper()
	t.Parallel()
	teststore.Each(t, []teststore.Backend{teststore.Memory, teststore.SQLite}, func(t *testing.T, url string) {
		synctest.Test(t, func(t *testing.T) {
			s := newStory(t, url)
			var cancel func()
			s.Ctx, cancel = context.WithTimeout(t.Context(), 30*24*time.Hour)
			t.Cleanup(cancel)
			test(s)
		})
	})
}

func (s *story) jumpTo(t time.Time) { s.Jump(t.Sub(s.clock())) }

func (s *story) clock() time.Time {
	now, err := s.Store().Now(s.Ctx)
	s.Check(err)
	return now.Std()
}

func (s *story) gone(ids ...errand.ID) {
	s.T.Helper()
	for _, id := range ids {
		_, err := s.Job(s.Ctx, id)
		s.Refuses(err, errand.ErrNotFound, id.String())
	}
}

func (s *story) path(id errand.ID) (states []errand.State) {
	s.T.Helper()
	for _, e := range s.MustJob(id).History {
		states = append(states, e.State)
	}
	return states
}

// reason returns why a job entered the state that it is in.
func (s *story) reason(id errand.ID) string {
	s.T.Helper()
	history := s.MustJob(id).History
	return history[len(history)-1].Reason
}

// logOf reads a job's whole log.
func (s *story) logOf(id errand.ID) (lines []string) {
	s.T.Helper()
	for from := int64(0); ; {
		page, err := s.Log(s.Ctx, id, from)
		s.Check(err)
		for _, line := range page.Lines {
			lines = append(lines, line.Text)
		}
		from = page.Next
		if from >= page.Size {
			return lines
		}
	}
}

// elsewhere returns a client as another process would have it.
func (s *story) elsewhere() *errand.Client {
	if s.URL == "memory:" {
		return errand.NewClient(s.Store())
	}
	return errand.NewClient(testrig.JumpedStore{Store: teststore.Open(s.T, s.URL), By: s.Shift})
}

// reaches waits until a job is in a state that is not final.
func (s *story) reaches(id errand.ID, want errand.State) {
	s.T.Helper()
	s.Eventually("the job is "+string(want), func() bool { return s.MustJob(id).State == want })
}

// receive takes a value from a channel, or fails the test.
func receive[T any](r *story, from <-chan T) (v T) {
	r.T.Helper()
	select {
	case v = <-from:
	case <-r.Ctx.Done():
		r.T.Fatal("gave up waiting for a signal")
	}
	return v
}
