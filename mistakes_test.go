package errand_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/errand/errand"
)

type wronglyOptioned struct{}

func (*wronglyOptioned) JobOptions() errand.Option { return errand.Option{} }

func TestMistakesThatWouldGoUnnoticedAreRefused(t *testing.T) {
	type hidden struct{ _ int }
	s := newStory(newRig(t, "memory:"))
	for want, opts := range map[string][]errand.Option{
		`the keys "a" and "b"`: {errand.Limit("a", 1), errand.LimitInOrder("b", 1)},
		`the keys "c" and "d"`: {errand.Rate("c", 1, time.Second), errand.Rate("d", 1, time.Second)},
		"give it a unit":       {errand.Timeout(30)},
	} {
		_, err := s.Enqueue(s.ctx, chore.With("", opts...))
		s.refuses(err, errand.ErrInvalid, want)
	}
	s.enqueue(errand.Define[int]("k", errand.Limit("kind", 1)).With(0, errand.Limit("a", 1), errand.Limit("a", 2), errand.Rate("b", 1, time.Second)))

	_, err := errand.NewKind[wronglyOptioned]("k")
	s.refuses(err, errand.ErrInvalid, "JobOptions() []errand.Option")
	s.refuses(errand.SetResult(s.ctx, hidden{}), errand.ErrInvalid, "no exported field")
	_, err = errand.Step[hidden](s.ctx, "step", nil)
	s.refuses(err, errand.ErrInvalid, "cannot bring back")
	_, err = errand.Step[fmt.Stringer](s.ctx, "step", nil)
	s.refuses(err, errand.ErrInvalid, "cannot bring back")
}

func TestErrorsSayWhatBecameOfAJob(t *testing.T) {
	s := newStory(newRig(t, "memory:"))
	id := s.add("never")
	brief, cancel := context.WithTimeout(s.ctx, time.Second)
	defer cancel()
	_, err := s.Wait(brief, id)
	s.refuses(err, context.DeadlineExceeded, "enqueued, waiting for a free worker")
	s.check(s.Cancel(s.ctx, id))
	_, err = s.Wait(s.ctx, id)
	s.same("the error", err.Error(), fmt.Sprintf("job %s (chore) cancelled", id))

	b := errand.NewBatch("import")
	b.Add(chore.With(""))
	id, err = s.EnqueueBatch(s.ctx, b)
	s.check(err)
	s.same("a batch's attempts", s.job(id).MaxAttempts, 0)
	b = errand.NewBatch("import")
	b.Add(chore.With("", errand.Queue("")))
	_, err = s.EnqueueBatch(s.ctx, b)
	s.refuses(err, errand.ErrInvalid, "in the batch import")
}

func TestAServerUsesTheLoggerOfItsHost(t *testing.T) {
	s := newStory(newRig(t, "memory:"))
	s.add("fail")
	server := errand.NewServer(s.Client, errand.ServerConfig{})
	s.handlers[0](server)
	var out bytes.Buffer
	s.check(server.Drain(context.WithValue(s.ctx, (*slog.Logger)(nil), slog.New(slog.NewTextHandler(&out, nil)))))
	s.says(out.String(), "fail broke")
}

func TestATickWhoseKeyIsHeldIsRecordedAsSkipped(t *testing.T) {
	s := newStory(newRig(t, "memory:"))
	request := tock.With("unhandled", errand.Unique("k"))
	s.hourly(errand.Schedule{Request: request})
	holder := s.enqueue(request)
	s.anHourLater()
	s.says(fmt.Sprint(s.schedule("n").Skipped), holder.String())
}
