package systemtest

import (
	"context"
	"errors"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

func (s *story) alarm(name string, result error, opts ...errand.Option) *errand.Kind[errand.Alert] {
	kind := errand.Define[errand.Alert](name, opts...)
	testrig.Handle(s.Rig, kind, func(ctx context.Context, a errand.Alert) error {
		s.Note(name, "on", errand.Current(ctx).Queue+":", a.Kind, a.State, a.Skips)
		return errand.Permanent(result)
	})
	return kind
}

func TestAlertsTellOfEnds(t *testing.T) {
	tellStory(t, func(s *story) {
		pager, hook := s.alarm("pager", nil, errand.Queue("urgent")), s.alarm("hook", nil)
		s.Check(s.AddAlert(s.Ctx, pager))
		s.Check(s.AddAlert(s.Ctx, pager))
		s.Add("done", errand.OnEnd(hook))
		s.Works("done", "hook on default: chore succeeded 0")
		s.Add("done", errand.OnFailure(hook))
		s.Works("done")

		id := s.Add("flaky", errand.Retries(1), errand.Backoff(0, 0), errand.OnFailure(pager))
		s.Works("flaky", "flaky", "pager on urgent: chore failed 0")
		var alert errand.Alert
		s.Check(s.FindAll(errand.Filter{Kinds: []string{"pager"}})[0].DecodeArgs(&alert))
		s.Same("the alert", alert, errand.Alert{Job: id, Kind: "chore", Queue: "default", State: errand.Failed, Reason: "flaky slipped", Time: s.MustJob(id).Changed})

		s.Check(s.RemoveAlert(s.Ctx, pager))
		s.Add("fail")
		s.Works("fail")
	})
}

func TestFailingAlertsDoNotFeedEachOther(t *testing.T) {
	tellStory(t, func(s *story) {
		down := errors.New("down")
		s.Check(s.AddAlert(s.Ctx, s.alarm("pager", down, errand.OnFailure(s.alarm("fallback", down)))))
		s.Add("fail")
		s.Works("fail", "pager on default: chore failed 0", "fallback on default: pager failed 0")
	})
}

func TestThreeSkippedTicksRaiseOneAlert(t *testing.T) {
	tellStory(t, func(s *story) {
		s.Check(s.AddAlert(s.Ctx, s.alarm("pager", nil)))
		s.hourly(errand.Schedule{Request: tock.With("unhandled")})
		for _, want := range [][]string{nil, nil, nil, {"pager on default: tock enqueued 3"}, nil} {
			s.anHourLater(want...)
		}
		info := s.MustSchedule("n")
		s.Says(info.Skipped[0].Reason, info.LastRun.String(), "had not finished")
		s.Check(s.Cancel(s.Ctx, info.LastRun))
		s.anHourLater()
		s.Same("skipped in a row", s.MustSchedule("n").SkippedInARow, 0)
	})
}
