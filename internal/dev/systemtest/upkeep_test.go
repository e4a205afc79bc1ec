package systemtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/store"
)

func TestRetentionIsKeptInTheStore(t *testing.T) {
	const day = 24 * time.Hour
	tellStory(t, func(s *story) {
		shop := func(age time.Duration) errand.ServerConfig {
			return errand.ServerConfig{Program: "shop", Retention: errand.Retention{Age: age}}
		}
		inForce := func() time.Duration {
			retention, _, err := s.Retention(s.Ctx)
			s.Check(err)
			return retention.Age
		}
		id := s.Add("old")
		s.WorkWith(shop(30 * day))
		s.Jump(2 * day)
		for _, config := range []errand.ServerConfig{{}, shop(0), {Program: "cron", Retention: errand.Retention{Age: time.Hour}}} {
			s.WorkWith(config)
			s.Is(id, errand.Succeeded)
		}
		_, stated, err := s.Retention(s.Ctx)
		s.Check(err)
		s.Same("who set what", fmt.Sprint(stated[0].Program, stated[0].Age, stated[1].Program, stated[1].Age), fmt.Sprint("cron", time.Hour, "shop", 30*day))

		// A program's new value takes over once no server of it has the old one.
		stop := s.Serve(shop(30 * day))
		s.WorkWith(shop(7 * day))
		s.Same("during a deploy", inForce(), 30*day)
		s.Refuses(s.WithdrawRetention(s.Ctx, "shop"), errand.ErrState, "running server")
		stop()
		s.WorkWith(shop(7 * day))
		s.Same("after it", inForce(), 7*day)

		s.Check(s.WithdrawRetention(s.Ctx, "shop"))
		s.Refuses(s.WithdrawRetention(s.Ctx, "shop"), errand.ErrNotFound, "shop")
		s.Works()
		s.gone(id)
	})
}

// serverLog is a log that can be read while it is written.
type serverLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *serverLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *serverLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *serverLog) config() errand.ServerConfig {
	return errand.ServerConfig{Logger: slog.New(slog.NewTextHandler(l, nil)), Lease: 10 * time.Second}
}

func (s *story) onlyServer() errand.ServerInfo {
	s.T.Helper()
	servers, err := s.Servers(s.Ctx)
	s.Check(err)
	s.Same("servers", len(servers), 1)
	return servers[0]
}

func ignoreTheContext(release chan struct{}) { <-release }

func TestAHandlerThatIgnoresItsContextIsReported(t *testing.T) {
	tellInBubble(t, func(s *story) {
		kind, release := errand.Define[int]("deaf"), make(chan struct{})
		testrig.Handle(s.Rig, kind, func(context.Context, int) error {
			ignoreTheContext(release)
			return nil
		})
		var log serverLog
		stop := s.Serve(log.config())
		timedOut, untimed := s.MustEnqueue(kind.With(1, errand.Timeout(time.Second))), s.MustEnqueue(kind.With(2))
		time.Sleep(10 * time.Second)
		server := s.onlyServer()
		s.Same("stuck", []any{server.Stuck, server.StuckAttempts[0].Job}, []any{1, timedOut})
		s.Says(server.StuckAttempts[0].Cause, "timed out")
		s.Says(log.String(), timedOut.String(), "ignoreTheContext")
		s.Says(strings.Join(s.logOf(timedOut), ""), "ignoreTheContext")

		go stop()
		time.Sleep(30 * time.Second)
		_, waiting, _ := strings.Cut(log.String(), "cannot stop until")
		s.Says(waiting, timedOut.String(), untimed.String())
		s.Same("stuck at the stop", s.onlyServer().Stuck, 2)
		close(release)
	})
}

// noDeletes is a store whose role may not delete jobs.
type noDeletes struct{ store.Store }

func (s noDeletes) Commit(ctx context.Context, c store.Change) error {
	if len(c.DeleteJobs) > 0 {
		return errors.New("permission denied")
	}
	return s.Store.Commit(ctx, c)
}

func TestUpkeepThatKeepsFailingIsSeenFromOtherProcesses(t *testing.T) {
	tellInBubble(t, func(s *story) {
		s.Client = errand.NewClient(noDeletes{s.Base})
		var log serverLog
		config := log.config()
		config.Retention.Age = time.Second
		s.Serve(config)
		s.Ends(s.Add("a"), errand.Succeeded)
		time.Sleep(5 * time.Second)
		s.Same("after a few failures", len(s.onlyServer().FailingTasks), 0)
		time.Sleep(15 * time.Second)
		s.Says(fmt.Sprint(s.onlyServer().FailingTasks), "removing old jobs", "permission denied")
		s.Says(log.String(), "permission denied")
	})
}

func TestFreeRestartsComeToAnEnd(t *testing.T) {
	tellInBubble(t, func(s *story) {
		id := s.Add("hang", errand.Retries(0))
		restarts := 0
		for ; !s.MustJob(id).State.Final() && restarts < 100; restarts++ {
			stop := s.Serve(errand.ServerConfig{StopGrace: time.Millisecond})
			s.Eventually("it runs", func() bool { return len(s.Noted()) > 0 })
			stop()
		}
		s.Same("runs", restarts, 26)
		s.Says(s.Is(id, errand.Failed).Error, "shut down", "25 interruptions")
	})
}

func TestAJobHandedBackHasWaitedSinceItWasDue(t *testing.T) {
	tellStory(t, func(s *story) {
		id := s.Add("hang", errand.Delay(time.Hour))
		s.Jump(2 * time.Hour)
		for range 2 {
			stop := s.Serve(errand.ServerConfig{StopGrace: time.Millisecond})
			s.Eventually("it runs", func() bool { return len(s.Noted()) > 0 })
			stop()
		}
		queues, err := s.Queues(s.Ctx)
		s.Check(err)
		if waited := s.clock().Sub(queues[0].Oldest); waited > time.Hour+testrig.Patience {
			s.T.Errorf("it has waited for %s", waited)
		}
		s.Same("since", queues[0].Oldest, s.MustJob(id).History[1].Time)
	})
}

// The test measures the whole heap, so it runs by itself.
func TestAFloodOfLogsTakesBoundedMemoryAndLosesNoOutcome(t *testing.T) {
	const handlers, bytesEach = 100, 3 << 20
	s := newStory(t, t.TempDir()+"/errand.db")
	kind, line := errand.Define[int]("flood"), strings.Repeat("x", 8<<10)
	var flooded sync.WaitGroup
	var mostHeld atomic.Uint64
	flooded.Add(handlers)
	testrig.Handle(s.Rig, kind, func(ctx context.Context, n int) error {
		for range bytesEach / len(line) {
			errand.Logger(ctx).Info(line)
		}
		if n%10 == 0 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			mostHeld.Store(max(mostHeld.Load(), stats.HeapAlloc))
		}
		errand.Logger(ctx).Info("the end")
		flooded.Done()
		flooded.Wait()
		return nil
	})
	var last errand.ID
	for n := range handlers {
		last = s.MustEnqueue(kind.With(n))
	}
	stop := s.Serve(errand.ServerConfig{})
	flooded.Wait()
	stop()
	s.Same("outcomes", s.Total(errand.Succeeded), handlers)
	lines := s.logOf(last)
	s.Same("the last line", lines[len(lines)-1], "the end")
	if held := mostHeld.Load() >> 20; held > 120 {
		t.Errorf("the process held %d MiB", held)
	}
}

func TestAServerSaysThatItsStoreWasEmptied(t *testing.T) {
	tellInBubble(t, func(s *story) {
		var log serverLog
		s.Serve(log.config())
		s.Check(s.Base.Commit(s.Ctx, store.Change{DeletePrefixes: []string{"pulse/", "server"}}))
		time.Sleep(2 * time.Second)
		s.Says(log.String(), "has been emptied")
	})
}
