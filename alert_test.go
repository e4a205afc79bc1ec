package errand_test

import (
	"context"
	"errors"
	"testing"

	"github.com/errand/errand"
)

func (s *story) alarm(name string, result error, opts ...errand.Option) *errand.Kind[errand.Alert] {
	kind := errand.Define[errand.Alert](name, opts...)
	storyHandles(s, kind, func(ctx context.Context, a errand.Alert) error {
		s.note(name, "on", errand.Current(ctx).Queue+":", a.Kind, a.State, a.Skips)
		return errand.Permanent(result)
	})
	return kind
}

func TestAlertsTellOfEnds(t *testing.T) {
	tellStory(t, func(s *story) {
		pager, hook := s.alarm("pager", nil, errand.Queue("urgent")), s.alarm("hook", nil)
		s.check(s.AddAlert(s.ctx, pager))
		s.check(s.AddAlert(s.ctx, pager))
		s.add("done", errand.OnEnd(hook))
		s.works("done", "hook on default: chore succeeded 0")
		s.add("done", errand.OnFailure(hook))
		s.works("done")

		id := s.add("flaky", errand.Retries(1), errand.Backoff(0, 0), errand.OnFailure(pager))
		s.works("flaky", "flaky", "pager on urgent: chore failed 0")
		var alert errand.Alert
		s.check(s.find(errand.Filter{Kinds: []string{"pager"}})[0].DecodeArgs(&alert))
		s.same("the alert", alert, errand.Alert{Job: id, Kind: "chore", Queue: "default", State: errand.Failed, Reason: "flaky slipped", Time: s.job(id).Changed})

		s.check(s.RemoveAlert(s.ctx, pager))
		s.add("fail")
		s.works("fail")
	})
}

func TestFailingAlertsDoNotFeedEachOther(t *testing.T) {
	tellStory(t, func(s *story) {
		down := errors.New("down")
		s.check(s.AddAlert(s.ctx, s.alarm("pager", down, errand.OnFailure(s.alarm("fallback", down)))))
		s.add("fail")
		s.works("fail", "pager on default: chore failed 0", "fallback on default: pager failed 0")
	})
}

func TestThreeSkippedTicksRaiseOneAlert(t *testing.T) {
	tellStory(t, func(s *story) {
		s.check(s.AddAlert(s.ctx, s.alarm("pager", nil)))
		s.hourly(errand.Schedule{Request: tock.With("unhandled")})
		for _, want := range [][]string{nil, nil, nil, {"pager on default: tock enqueued 3"}, nil} {
			s.anHourLater(want...)
		}
		info := s.schedule("n")
		s.says(info.Skipped[0].Reason, info.LastRun.String(), "had not finished")
		s.check(s.Cancel(s.ctx, info.LastRun))
		s.anHourLater()
		s.same("skipped in a row", s.schedule("n").SkippedInARow, 0)
	})
}
