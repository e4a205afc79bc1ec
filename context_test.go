package errand_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/internal/dev/teststore"
)

func TestWaitEndsWithItsContext(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		_, err := s.Wait(s.Ctx, errand.ID{1})
		s.Refuses(err, errand.ErrNotFound)
		id := s.Add("never")
		brief, cancel := context.WithTimeout(s.Ctx, 20*time.Millisecond)
		defer cancel()
		_, err = s.Wait(brief, id)
		s.Refuses(err, context.DeadlineExceeded)
		s.Serve(errand.ServerConfig{})
		s.Ends(id, errand.Succeeded)
	})
}

func TestAnEndedContextIsAStopForRunAndAnErrorForDrain(t *testing.T) {
	s := testrig.New(t, teststore.SQLite.NewURL(t))
	over, cancel := context.WithCancel(s.Ctx)
	cancel()
	s.Check(s.BareServer(errand.ServerConfig{}).Run(over))
	s.Refuses(s.BareServer(errand.ServerConfig{}).Drain(over), context.Canceled)
}

func TestHandlerCallsDoNothingOutsideAHandler(t *testing.T) {
	ctx := t.Context()
	errand.SetProgress(ctx, 1, 2, "")
	parents, err := errand.Parents(ctx)
	if err = errors.Join(err, errand.SetResult(ctx, 1)); err != nil || parents != nil || !errand.Current(ctx).ID.IsZero() || errand.Logger(ctx) != slog.Default() {
		t.Errorf("parents %v, attempt %v, error %v", parents, errand.Current(ctx), err)
	}
}

func TestAServerUsesTheLoggerOfItsHost(t *testing.T) {
	s := testrig.New(t, "memory:")
	s.Add("fail")
	server := errand.NewServer(s.Client, errand.ServerConfig{})
	s.Handlers[0](server)
	var out bytes.Buffer
	s.Check(server.Drain(context.WithValue(s.Ctx, (*slog.Logger)(nil), slog.New(slog.NewTextHandler(&out, nil)))))
	s.Says(out.String(), "fail broke")
}
