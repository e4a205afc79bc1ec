package errand_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
)

func TestABadServerConfigIsAnErrorFromRun(t *testing.T) {
	s := newStory(newRig(t, "memory:"))
	hourly := errand.Schedule{Name: "n", Spec: "@every 1h", Request: chore.With("")}
	for want, config := range map[string]errand.ServerConfig{
		"Workers is -1":       {Workers: -1},
		"Lease is 1ms":        {Lease: time.Millisecond},
		"StopGrace is -1s":    {StopGrace: -time.Second},
		"Retention.Age is":    {Retention: errand.Retention{Age: -1}},
		`"q" is listed twice`: {Queues: []errand.QueueConfig{{Name: "q"}, {Name: "q"}}},
		"Weight is -1":        {Queues: []errand.QueueConfig{{Name: "q", Weight: -1}}},
		"declared twice":      {Schedules: []errand.Schedule{hourly, hourly}},
		`schedule "bad"`:      {Schedules: []errand.Schedule{hourly, {Name: "bad", Spec: "never", Request: chore.With("")}}},
	} {
		s.refuses(s.server(config).Run(s.ctx), errand.ErrInvalid, want)
	}
	s.same("records stored", s.records("s"), 0)
}

func TestAnEndedContextIsAStopForRunAndAnErrorForDrain(t *testing.T) {
	s := newStory(newRig(t, teststore.SQLite.NewURL(t)))
	over, cancel := context.WithCancel(s.ctx)
	cancel()
	s.check(s.server(errand.ServerConfig{}).Run(over))
	s.refuses(s.server(errand.ServerConfig{}).Drain(over), context.Canceled)
}

func (s *story) liveServers() []errand.ServerInfo {
	s.t.Helper()
	servers, err := s.Servers(s.ctx)
	s.check(err)
	return servers
}

func TestServersAreListedWhileTheyRun(t *testing.T) {
	tellStory(t, func(s *story) {
		server := s.staffed(errand.ServerConfig{Name: "box", Program: "shop", Queues: []errand.QueueConfig{{Name: "default"}}})
		s.says(server.Ready(s.ctx).Error(), "not running")
		for range 2 {
			stop := s.run(server)
			s.ends(s.add("one"), errand.Succeeded)
			s.check(server.Ready(s.ctx))
			s.refuses(server.Run(s.ctx), errand.ErrState, "already running")
			live := s.liveServers()
			s.same("servers", live, []errand.ServerInfo{{
				ID: live[0].ID, Name: "box", Program: "shop", PID: os.Getpid(), Kinds: []string{"chore"}, Queues: []string{"default"}, Workers: 100,
				Running: live[0].Running, Succeeded: live[0].Succeeded, Started: live[0].Started, Heartbeat: live[0].Heartbeat,
			}})
			stop()
			s.same("servers after the stop", len(s.liveServers()), 0)
		}
		s.check(server.Start(s.ctx))
		s.jump(time.Hour)
		s.same("servers past their lease", len(s.liveServers()), 0)
	})
}

func TestShutdownWaitsFifteenSecondsAndKeepsItsHeartbeat(t *testing.T) {
	tellInBubble(t, func(s *story) {
		slow, st := errand.Define[int]("slow"), newStubborn(s)
		storyHandles(s, slow, func(ctx context.Context, _ int) error {
			time.Sleep(14 * time.Second)
			return ctx.Err()
		})
		ids := s.addAll([]errand.Request{slow.With(0), st.kind.With(0), chore.With("not started")})
		server := s.server(errand.ServerConfig{Workers: 2})
		for _, add := range s.handlers {
			add(server)
		}
		stop := s.run(server)
		s.run(s.server(errand.ServerConfig{})) // would rescue the jobs of a silent server
		receive(s.rig, st.started)
		start := time.Now()
		go stop()
		s.refuses(receive(s.rig, st.causes), errand.ErrShutdown)
		s.same("the grace", time.Since(start), 15*time.Second)
		s.is(ids[0], errand.Succeeded)

		time.Sleep(20 * time.Second)
		s.is(ids[1], errand.Running)
		info := s.liveServers()[0]
		s.same("stopping, running and succeeded", []any{info.Stopping, info.Running, info.Succeeded}, []any{true, 1, int64(1)})
		st.returns <- errors.New("stopped")
		s.reaches(ids[1], errand.Enqueued)
		s.same("the history of the job that never started", s.path(ids[2]), []errand.State{errand.Enqueued})
	})
}

func TestShutdownHandsJobsBackAtNoCost(t *testing.T) {
	tellStory(t, func(s *story) {
		plain, once := s.add("hang", errand.Retries(0)), s.add("hang", errand.AtMostOnce())
		stop := s.serve(errand.ServerConfig{StopGrace: time.Millisecond})
		started := 0
		s.eventually("both have started", func() bool {
			started += len(s.noted())
			return started == 2
		})
		stop()
		job := s.is(plain, errand.Enqueued)
		// A claim that was under way at the stop may take the job once more, and hand it back unstarted.
		handedBack := job.History[slices.Index(s.path(plain), errand.Running)+1]
		s.same("attempts, error and reason", []any{job.Attempts, job.Error, handedBack.Reason}, []any{0, "", "its server shut down"})
		s.says(s.is(once, errand.Failed).Error, "at most once")
	})
}

// Not parallel, so that every new goroutine is this test's.
func TestNoGoroutineOutlivesServersAndTheirStore(t *testing.T) {
	for _, backend := range teststore.All {
		url := backend.NewURL(t)
		before := goleak.IgnoreCurrent()
		t.Run(backend.Name, func(t *testing.T) {
			s := newStory(newRig(t, url))
			s.add("drained")
			s.works("drained")
			s.serve(errand.ServerConfig{StopGrace: time.Millisecond, Schedules: []errand.Schedule{{Name: "n", Spec: "@every 1h", Request: chore.With("")}}})
			s.reaches(s.add("hang"), errand.Running)
			s.ends(s.add("child", errand.AfterFailure(s.add("fail", errand.Timeout(time.Hour)))), errand.Succeeded)
		})
		goleak.VerifyNone(t, before)
	}
}
