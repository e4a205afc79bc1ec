package errand_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

type wronglyOptioned struct{}

func (*wronglyOptioned) JobOptions() errand.Option { return errand.Option{} }

func TestMistakesThatWouldGoUnnoticedAreRefused(t *testing.T) {
	type hidden struct{ _ int }
	s := testrig.New(t, "memory:")
	for want, opts := range map[string][]errand.Option{
		`the keys "a" and "b"`: {errand.Limit("a", 1), errand.LimitInOrder("b", 1)},
		`the keys "c" and "d"`: {errand.Rate("c", 1, time.Second), errand.Rate("d", 1, time.Second)},
		"give it a unit":       {errand.Timeout(30)},
	} {
		_, err := s.Enqueue(s.Ctx, chore.With("", opts...))
		s.Refuses(err, errand.ErrInvalid, want)
	}
	s.MustEnqueue(errand.Define[int]("k", errand.Limit("kind", 1)).With(0, errand.Limit("a", 1), errand.Limit("a", 2), errand.Rate("b", 1, time.Second)))

	_, err := errand.NewKind[wronglyOptioned]("k")
	s.Refuses(err, errand.ErrInvalid, "JobOptions() []errand.Option")
	s.Refuses(errand.SetResult(s.Ctx, hidden{}), errand.ErrInvalid, "no exported field")
	_, err = errand.Step[hidden](s.Ctx, "step", nil)
	s.Refuses(err, errand.ErrInvalid, "cannot bring back")
	_, err = errand.Step[fmt.Stringer](s.Ctx, "step", nil)
	s.Refuses(err, errand.ErrInvalid, "cannot bring back")
}

func TestErrorsSayWhatBecameOfAJob(t *testing.T) {
	s := testrig.New(t, "memory:")
	id := s.Add("never")
	brief, cancel := context.WithTimeout(s.Ctx, time.Second)
	defer cancel()
	_, err := s.Wait(brief, id)
	s.Refuses(err, context.DeadlineExceeded, "enqueued, waiting for a free worker")
	s.Check(s.Cancel(s.Ctx, id))
	_, err = s.Wait(s.Ctx, id)
	s.Same("the error", err.Error(), fmt.Sprintf("job %s (chore) cancelled", id))

	b := errand.NewBatch("import")
	b.Add(chore.With(""))
	id, err = s.EnqueueBatch(s.Ctx, b)
	s.Check(err)
	s.Same("a batch's attempts", s.MustJob(id).MaxAttempts, 0)
	b = errand.NewBatch("import")
	b.Add(chore.With("", errand.Queue("")))
	_, err = s.EnqueueBatch(s.Ctx, b)
	s.Refuses(err, errand.ErrInvalid, "in the batch import")
}
