package systemtest

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/internal/dev/teststore"
)

func (s *story) liveServers() []errand.ServerInfo {
	s.T.Helper()
	servers, err := s.Servers(s.Ctx)
	s.Check(err)
	return servers
}

func TestServersAreListedWhileTheyRun(t *testing.T) {
	tellStory(t, func(s *story) {
		server := s.Server(errand.ServerConfig{Name: "box", Program: "shop", Queues: []errand.QueueConfig{{Name: "default"}}})
		s.Says(server.Ready(s.Ctx).Error(), "not running")
		for range 2 {
			stop := s.Run(server)
			s.Ends(s.Add("one"), errand.Succeeded)
			s.Check(server.Ready(s.Ctx))
			s.Refuses(server.Run(s.Ctx), errand.ErrState, "already running")
			live := s.liveServers()
			s.Same("servers", live, []errand.ServerInfo{{
				ID: live[0].ID, Name: "box", Program: "shop", PID: os.Getpid(), Kinds: []string{"chore"}, Queues: []string{"default"}, Workers: 100,
				Running: live[0].Running, Succeeded: live[0].Succeeded, Started: live[0].Started, Heartbeat: live[0].Heartbeat,
			}})
			stop()
			s.Same("servers after the stop", len(s.liveServers()), 0)
		}
		s.Check(server.Start(s.Ctx))
		s.Jump(time.Hour)
		s.Same("servers past their lease", len(s.liveServers()), 0)
	})
}

func TestShutdownWaitsFifteenSecondsAndKeepsItsHeartbeat(t *testing.T) {
	tellInBubble(t, func(s *story) {
		slow, st := errand.Define[int]("slow"), newStubborn(s)
		testrig.Handle(s.Rig, slow, func(ctx context.Context, _ int) error {
			time.Sleep(14 * time.Second)
			return ctx.Err()
		})
		ids := s.AddAll([]errand.Request{slow.With(0), st.kind.With(0), chore.With("not started")})
		server := s.BareServer(errand.ServerConfig{Workers: 2})
		for _, add := range s.Handlers {
			add(server)
		}
		stop := s.Run(server)
		s.Run(s.BareServer(errand.ServerConfig{})) // would rescue the jobs of a silent server
		receive(s, st.started)
		start := time.Now()
		go stop()
		s.Refuses(receive(s, st.causes), errand.ErrShutdown)
		s.Same("the grace", time.Since(start), 15*time.Second)
		s.Is(ids[0], errand.Succeeded)

		time.Sleep(20 * time.Second)
		s.Is(ids[1], errand.Running)
		info := s.liveServers()[0]
		s.Same("stopping, running and succeeded", []any{info.Stopping, info.Running, info.Succeeded}, []any{true, 1, int64(1)})
		st.returns <- errors.New("stopped")
		s.reaches(ids[1], errand.Enqueued)
		s.Same("the history of the job that never started", s.path(ids[2]), []errand.State{errand.Enqueued})
	})
}

func TestShutdownHandsJobsBackAtNoCost(t *testing.T) {
	tellStory(t, func(s *story) {
		plain, once := s.Add("hang", errand.Retries(0)), s.Add("hang", errand.AtMostOnce())
		stop := s.Serve(errand.ServerConfig{StopGrace: time.Millisecond})
		started := 0
		s.Eventually("both have started", func() bool {
			started += len(s.Noted())
			return started == 2
		})
		stop()
		job := s.Is(plain, errand.Enqueued)
		// A claim that was under way at the stop may take the job once more, and hand it back unstarted.
		handedBack := job.History[slices.Index(s.path(plain), errand.Running)+1]
		s.Same("attempts, error and reason", []any{job.Attempts, job.Error, handedBack.Reason}, []any{0, "", "its server shut down"})
		s.Says(s.Is(once, errand.Failed).Error, "at most once")
	})
}

// Not parallel, so that every new goroutine is this test's.
func TestNoGoroutineOutlivesServersAndTheirStore(t *testing.T) {
	for _, backend := range teststore.All {
		url := backend.NewURL(t)
		before := goleak.IgnoreCurrent()
		t.Run(backend.Name, func(t *testing.T) {
			s := newStory(t, url)
			s.Add("drained")
			s.Works("drained")
			s.Serve(errand.ServerConfig{StopGrace: time.Millisecond, Schedules: []errand.Schedule{{Name: "n", Spec: "@every 1h", Request: chore.With("")}}})
			s.reaches(s.Add("hang"), errand.Running)
			s.Ends(s.Add("child", errand.AfterFailure(s.Add("fail", errand.Timeout(time.Hour)))), errand.Succeeded)
		})
		goleak.VerifyNone(t, before)
	}
}
