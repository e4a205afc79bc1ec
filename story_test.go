package errand_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store"
)

// A story is a rig whose clock can jump, and whose servers all handle the same kinds.
type story struct {
	*rig
	base     store.Store
	shift    time.Duration
	handlers []func(*errand.Server)

	mu  sync.Mutex
	ran []string
}

// chore is the kind that every story handles. A job notes its argument, and
// fails for good if that starts with "fail", for now if with "flaky", and runs
// until it is cancelled if with "hang".
var chore = errand.Define[string]("chore")

func newStory(r *rig) *story {
	s := &story{rig: r, base: r.Store()}
	storyHandles(s, chore, func(ctx context.Context, name string) error {
		s.note(name)
		switch {
		case strings.HasPrefix(name, "fail"):
			return errand.Permanent(errors.New(name + " broke"))
		case strings.HasPrefix(name, "flaky"):
			return errors.New(name + " slipped")
		case strings.HasPrefix(name, "hang"):
			<-ctx.Done()
			return context.Cause(ctx)
		}
		return errand.SetResult(ctx, "did "+name)
	})
	return s
}

func storyHandles[T any](s *story, kind *errand.Kind[T], handler func(context.Context, T) error) {
	s.handlers = append(s.handlers, func(server *errand.Server) { kind.Handle(server, handler) })
}

// tellStory runs test on all four stores.
func tellStory(t *testing.T, test func(s *story)) {
	t.Helper()
	onEveryStore(t, func(_ *testing.T, r *rig) { test(newStory(r)) })
}

// tellInBubble runs test under synctest, on the stores that have no clock of their own.
func tellInBubble(t *testing.T, test func(s *story)) {
	t.Helper()
	t.Parallel()
	teststore.Each(t, []teststore.Backend{teststore.Memory, teststore.SQLite}, func(t *testing.T, url string) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, url)
			var cancel func()
			r.ctx, cancel = context.WithTimeout(t.Context(), 30*24*time.Hour)
			t.Cleanup(cancel)
			test(newStory(r))
		})
	})
}

type jumpedStore struct {
	store.Store
	by time.Duration
}

func (s jumpedStore) Now(ctx context.Context) (store.Time, error) {
	now, err := s.Store.Now(ctx)
	return now.Add(s.by), err
}

// jump moves the store's clock for the client and for later servers.
func (s *story) jump(d time.Duration) {
	s.shift += d
	s.Client = errand.NewClient(jumpedStore{s.base, s.shift})
}

func (s *story) jumpTo(t time.Time) { s.jump(t.Sub(s.clock())) }

func (s *story) clock() time.Time {
	now, err := s.Store().Now(s.ctx)
	s.check(err)
	return now.Std()
}

// staffed returns a server with the story's handlers, and by default a lease
// that no pause of the machine outlasts.
func (s *story) staffed(config errand.ServerConfig) *errand.Server {
	if config.Lease == 0 {
		config.Lease = time.Minute
	}
	server := s.server(config)
	for _, add := range s.handlers {
		add(server)
	}
	return server
}

func (s *story) serve(config errand.ServerConfig) (stop func()) { return s.run(s.staffed(config)) }

// workWith drains the store and returns what the handlers noted.
func (s *story) workWith(config errand.ServerConfig) []string {
	s.t.Helper()
	s.check(s.staffed(config).Drain(s.ctx))
	return s.noted()
}

// works drains the store with one worker, which must note just these things, in order.
func (s *story) works(want ...string) {
	s.t.Helper()
	s.same("what ran", s.workWith(errand.ServerConfig{Workers: 1}), want)
}

func (s *story) note(what ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ran = append(s.ran, strings.TrimSuffix(fmt.Sprintln(what...), "\n"))
}

func (s *story) noted() (ran []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ran, s.ran = s.ran, nil
	return ran
}

func (s *story) add(name string, opts ...errand.Option) errand.ID {
	s.t.Helper()
	return s.enqueue(chore.With(name, opts...))
}

func (s *story) addAll(requests []errand.Request) []errand.ID {
	s.t.Helper()
	ids, err := s.EnqueueMany(s.ctx, requests)
	s.check(err)
	return ids
}

func (s *story) requeue(id errand.ID) errand.ID {
	s.t.Helper()
	run, err := s.Requeue(s.ctx, id)
	s.check(err)
	return run
}

func (s *story) same(what string, got, want any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (s *story) says(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Fatalf("%.500q does not say %q", text, part)
		}
	}
}

func (s *story) refuses(err, class error, parts ...string) {
	s.t.Helper()
	if !errors.Is(err, class) {
		s.t.Fatalf("the error is %v, want %q and %q", err, class, parts)
	}
	s.says(err.Error(), parts...)
}

func (s *story) is(id errand.ID, want errand.State) *errand.Job {
	s.t.Helper()
	job := s.job(id)
	if job.State != want {
		s.t.Fatalf("job %.50s is %s, want %s: %+v", job.Args, job.State, want, job.History)
	}
	return job
}

func (s *story) gone(ids ...errand.ID) {
	s.t.Helper()
	for _, id := range ids {
		_, err := s.Job(s.ctx, id)
		s.refuses(err, errand.ErrNotFound, id.String())
	}
}

func (s *story) total(states ...errand.State) int {
	s.t.Helper()
	counts, err := s.Counts(s.ctx)
	s.check(err)
	return counts.Total(states...)
}

func (s *story) find(f errand.Filter) (jobs []*errand.Job) {
	s.t.Helper()
	for {
		page, err := s.Find(s.ctx, f)
		s.check(err)
		jobs, f.Cursor = append(jobs, page.Jobs...), page.Cursor
		if f.Cursor == "" {
			return jobs
		}
	}
}

// records counts the stored records under a prefix, to show that none is left behind.
func (s *story) records(prefix string) int {
	s.t.Helper()
	found, err := s.base.Scan(s.ctx, prefix, store.PrefixEnd(prefix), 10_000)
	s.check(err)
	return len(found)
}

func (s *story) path(id errand.ID) (states []errand.State) {
	s.t.Helper()
	for _, e := range s.job(id).History {
		states = append(states, e.State)
	}
	return states
}

// reason returns why a job entered the state that it is in.
func (s *story) reason(id errand.ID) string {
	s.t.Helper()
	history := s.job(id).History
	return history[len(history)-1].Reason
}

// logOf reads a job's whole log.
func (s *story) logOf(id errand.ID) (lines []string) {
	s.t.Helper()
	for from := int64(0); ; {
		page, err := s.Log(s.ctx, id, from)
		s.check(err)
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
	if s.url == "memory:" {
		return errand.NewClient(s.Store())
	}
	return errand.NewClient(jumpedStore{teststore.Open(s.t, s.url), s.shift})
}

func (s *story) schedule(name string) *errand.ScheduleInfo {
	s.t.Helper()
	info, err := s.Schedule(s.ctx, name)
	s.check(err)
	return &info
}
