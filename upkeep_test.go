package errand_test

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
	"github.com/errand/errand/store"
)

func TestRetentionIsKeptInTheStore(t *testing.T) {
	const day = 24 * time.Hour
	tellStory(t, func(s *story) {
		shop := func(age time.Duration) errand.ServerConfig {
			return errand.ServerConfig{Program: "shop", Retention: errand.Retention{Age: age}}
		}
		inForce := func() time.Duration {
			retention, _, err := s.Retention(s.ctx)
			s.check(err)
			return retention.Age
		}
		id := s.add("old")
		s.workWith(shop(30 * day))
		s.jump(2 * day)
		for _, config := range []errand.ServerConfig{{}, shop(0), {Program: "cron", Retention: errand.Retention{Age: time.Hour}}} {
			s.workWith(config)
			s.is(id, errand.Succeeded)
		}
		_, stated, err := s.Retention(s.ctx)
		s.check(err)
		s.same("who set what", fmt.Sprint(stated[0].Program, stated[0].Age, stated[1].Program, stated[1].Age), fmt.Sprint("cron", time.Hour, "shop", 30*day))

		// A program's new value takes over once no server of it has the old one.
		stop := s.serve(shop(30 * day))
		s.workWith(shop(7 * day))
		s.same("during a deploy", inForce(), 30*day)
		s.refuses(s.WithdrawRetention(s.ctx, "shop"), errand.ErrState, "running server")
		stop()
		s.workWith(shop(7 * day))
		s.same("after it", inForce(), 7*day)

		s.check(s.WithdrawRetention(s.ctx, "shop"))
		s.refuses(s.WithdrawRetention(s.ctx, "shop"), errand.ErrNotFound, "shop")
		s.works()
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
	s.t.Helper()
	servers, err := s.Servers(s.ctx)
	s.check(err)
	s.same("servers", len(servers), 1)
	return servers[0]
}

func ignoreTheContext(release chan struct{}) { <-release }

func TestAHandlerThatIgnoresItsContextIsReported(t *testing.T) {
	tellInBubble(t, func(s *story) {
		kind, release := errand.Define[int]("deaf"), make(chan struct{})
		storyHandles(s, kind, func(context.Context, int) error {
			ignoreTheContext(release)
			return nil
		})
		var log serverLog
		stop := s.serve(log.config())
		timedOut, untimed := s.enqueue(kind.With(1, errand.Timeout(time.Second))), s.enqueue(kind.With(2))
		time.Sleep(10 * time.Second)
		server := s.onlyServer()
		s.same("stuck", []any{server.Stuck, server.StuckAttempts[0].Job}, []any{1, timedOut})
		s.says(server.StuckAttempts[0].Cause, "timed out")
		s.says(log.String(), timedOut.String(), "ignoreTheContext")
		s.says(strings.Join(s.logOf(timedOut), ""), "ignoreTheContext")

		go stop()
		time.Sleep(30 * time.Second)
		_, waiting, _ := strings.Cut(log.String(), "cannot stop until")
		s.says(waiting, timedOut.String(), untimed.String())
		s.same("stuck at the stop", s.onlyServer().Stuck, 2)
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
		s.Client = errand.NewClient(noDeletes{s.base})
		var log serverLog
		config := log.config()
		config.Retention.Age = time.Second
		s.serve(config)
		s.ends(s.add("a"), errand.Succeeded)
		time.Sleep(5 * time.Second)
		s.same("after a few failures", len(s.onlyServer().FailingTasks), 0)
		time.Sleep(15 * time.Second)
		s.says(fmt.Sprint(s.onlyServer().FailingTasks), "removing old jobs", "permission denied")
		s.says(log.String(), "permission denied")
	})
}

func TestFreeRestartsComeToAnEnd(t *testing.T) {
	tellInBubble(t, func(s *story) {
		id := s.add("hang", errand.Retries(0))
		restarts := 0
		for ; !s.job(id).State.Final() && restarts < 100; restarts++ {
			stop := s.serve(errand.ServerConfig{StopGrace: time.Millisecond})
			s.eventually("it runs", func() bool { return len(s.noted()) > 0 })
			stop()
		}
		s.same("runs", restarts, 26)
		s.says(s.is(id, errand.Failed).Error, "shut down", "25 interruptions")
	})
}

func TestAJobHandedBackHasWaitedSinceItWasDue(t *testing.T) {
	tellStory(t, func(s *story) {
		id := s.add("hang", errand.Delay(time.Hour))
		s.jump(2 * time.Hour)
		for range 2 {
			stop := s.serve(errand.ServerConfig{StopGrace: time.Millisecond})
			s.eventually("it runs", func() bool { return len(s.noted()) > 0 })
			stop()
		}
		queues, err := s.Queues(s.ctx)
		s.check(err)
		if waited := s.clock().Sub(queues[0].Oldest); waited > time.Hour+patience {
			s.t.Errorf("it has waited for %s", waited)
		}
		s.same("since", queues[0].Oldest, s.job(id).History[1].Time)
	})
}

// The test measures the whole heap, so it runs by itself.
func TestAFloodOfLogsTakesBoundedMemoryAndLosesNoOutcome(t *testing.T) {
	const handlers, bytesEach = 100, 3 << 20
	s := newStory(newRig(t, t.TempDir()+"/errand.db"))
	kind, line := errand.Define[int]("flood"), strings.Repeat("x", 8<<10)
	var flooded sync.WaitGroup
	var mostHeld atomic.Uint64
	flooded.Add(handlers)
	storyHandles(s, kind, func(ctx context.Context, n int) error {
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
		last = s.enqueue(kind.With(n))
	}
	stop := s.serve(errand.ServerConfig{})
	flooded.Wait()
	stop()
	s.same("outcomes", s.total(errand.Succeeded), handlers)
	lines := s.logOf(last)
	s.same("the last line", lines[len(lines)-1], "the end")
	if held := mostHeld.Load() >> 20; held > 120 {
		t.Errorf("the process held %d MiB", held)
	}
}

func TestAServerSaysThatItsStoreWasEmptied(t *testing.T) {
	tellInBubble(t, func(s *story) {
		var log serverLog
		s.serve(log.config())
		s.check(s.base.Commit(s.ctx, store.Change{DeletePrefixes: []string{"pulse/", "server"}}))
		time.Sleep(2 * time.Second)
		s.says(log.String(), "has been emptied")
	})
}
