package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand"
)

func init() {
	g := group{name: "scale", order: 90, title: "Growth", about: `The time of each step with n jobs; the largest n runs once. Ten times the work may cost twelve times the time, and a server may use 100 MiB.

- plain: n jobs in calls of 1,000. atonce: n jobs in one call.
- large: n/10 jobs with 64 KiB of arguments.
- sleep: handlers sleep for 1 to 50 ms, on 2,000 workers. log: each logs three lines. fail: half fail twice, the second time for good.
- kinds, queues: the jobs alternate among 500 kinds, or 1,000 queues.
- schedules: n/100 declared schedules tick at the same moment.
- tomorrow, foreign: n/10 live jobs beside n due at random times of an hour tomorrow, or n of a kind that the server does not handle.
- due: n jobs are due at the same moment. children: one parent has n/10. busy: 8 callers enqueue n/2 while n/2 and those are drained.
- members: n in one batch. gates, keys, steps: n/10 jobs with a limit and a rate; with an idempotency, unique or debounce key; with two steps.
- operate: n jobs are stored, of which a tenth failed; each interface then reads them, and acts on a tenth by a filter.`}
	g.scenarios = map[string]scenario{
		"plain": plainAtScale, "atonce": oneLargeCall, "large": largeArguments, "sleep": sleepingHandlers,
		"log": loggingHandlers, "fail": failingHandlers, "kinds": manyKinds, "queues": manyQueues,
		"schedules": manySchedules, "tomorrow": besideDelayed, "foreign": besideForeign, "due": dueTogether,
		"children": manyChildren, "busy": enqueueWhileDraining, "members": manyMembers, "gates": gatedJobs,
		"keys": keyedJobs, "steps": steppingHandlers, "operate": operate,
	}
	for _, store := range allStores {
		for _, name := range slices.Sorted(maps.Keys(g.scenarios)) {
			g.workloads = append(g.workloads, workload{name: name, store: store, unit: milliseconds})
		}
	}
	// A large heap leaves tens of MiB behind, which would count as a later server's.
	slices.SortStableFunc(g.workloads, func(a, b workload) int { return heapRank(a) - heapRank(b) })
	register(g)
}

func heapRank(w workload) int {
	if w.store == inMemory || w.name == "atonce" || w.name == "members" {
		return 1
	}
	return 0
}

func tenthOf(n int) int { return max(1, n/10) }

// store is the step that enqueues n requests, 1,000 a call.
func (e *errandLibrary) store(name string, n int, request func(i int) errand.Request) {
	e.t.step(name, func() { e.t.must(e.enqueueRequests(n, request)) })
}

func (e *errandLibrary) enqueueRequests(n int, request func(i int) errand.Request) error {
	requests := make([]errand.Request, 0, bulkCallSize)
	for i := range n {
		requests = append(requests, request(i))
		if len(requests) == bulkCallSize || i == n-1 {
			if _, err := e.client.EnqueueMany(e.t.ctx, requests); err != nil {
				return err
			}
			requests = requests[:0]
		}
	}
	return nil
}

func welcomeWith(opts ...errand.Option) func(int) errand.Request {
	return func(i int) errand.Request { return welcome.With(argsFor(i), opts...) }
}

// A shift is a server's work in one step.
type shift struct {
	config   errand.ServerConfig
	kinds    []*errand.Kind[args] // by default welcome
	handler  func(context.Context, args) error
	attempts int
	staying  int // jobs that are still unfinished afterwards
}

// start returns a function that waits for the shift's end.
func (e *errandLibrary) start(s shift) (wait func()) {
	var handled atomic.Int64
	allHandled := make(chan struct{})
	s.config.Logger = slog.New(slog.DiscardHandler)
	server := errand.NewServer(e.client, s.config)
	if s.kinds == nil {
		s.kinds = append(s.kinds, welcome)
	}
	for _, kind := range s.kinds {
		kind.Handle(server, func(ctx context.Context, a args) (err error) {
			if s.handler != nil {
				err = s.handler(ctx, a)
			}
			if handled.Add(1) == int64(s.attempts) {
				close(allHandled)
			}
			return err
		})
	}
	e.t.must(server.Start(e.t.ctx))
	e.t.background(server.Run)
	return func() {
		receive(e.t, allHandled)
		e.t.until(func() bool { return e.unfinished() <= s.staying })
		expect(e.t, "attempts", int(handled.Load()), s.attempts)
	}
}

func (e *errandLibrary) work(s shift) {
	e.t.settle()
	e.t.serverStep("drain", func() { e.start(s)() })
}

func plainAtScale(t *trial, n int) {
	e := openErrand(t)
	e.store("enqueue", n, welcomeWith())
	e.work(shift{attempts: n})
}

func oneLargeCall(t *trial, n int) {
	e, requests := openErrand(t), make([]errand.Request, n)
	for i := range requests {
		requests[i] = welcome.With(argsFor(i))
	}
	t.step("enqueue", func() {
		_, err := e.client.EnqueueMany(t.ctx, requests)
		t.must(err)
	})
	expect(t, "stored jobs", e.unfinished(), n)
}

func largeArguments(t *trial, n int) {
	const size = 64 << 10
	// Random text, which no store can compress away.
	var text strings.Builder
	for text.Len() < 2*size {
		text.WriteString(strconv.FormatUint(rand.Uint64(), 36))
	}
	e := openErrand(t)
	e.store("enqueue", tenthOf(n), func(i int) errand.Request {
		return welcome.With(args{UserID: i, Plan: text.String()[i%size:][:size]})
	})
	e.eachInterface("first page", func(o operator) { o.firstPage(errand.Enqueued) })
	e.work(shift{attempts: tenthOf(n)})
}

func sleepingHandlers(t *trial, n int) {
	e := openErrand(t)
	inCalls(n, e.enqueueMany)
	e.work(shift{config: errand.ServerConfig{Workers: 2000}, attempts: n, handler: func(_ context.Context, a args) error {
		time.Sleep(time.Duration(1+a.UserID%50) * time.Millisecond)
		return nil
	}})
}

func loggingHandlers(t *trial, n int) {
	e := openErrand(t)
	inCalls(n, e.enqueueMany)
	e.work(shift{attempts: n, handler: func(ctx context.Context, a args) error {
		for _, doing := range []string{"rendering", "sending", "sent"} {
			errand.Logger(ctx).Info(doing, "user", a.UserID, "to", a.Email)
		}
		return nil
	}})
}

var errNoMailbox = errors.New("the user has no mailbox")

func failOdd(_ context.Context, a args) error {
	if a.UserID%2 == 1 {
		return errNoMailbox
	}
	return nil
}

func failingHandlers(t *trial, n int) {
	e := openErrand(t)
	t.must(e.enqueueRequests(n, welcomeWith(errand.Retries(1), errand.Backoff(time.Millisecond, time.Millisecond))))
	e.work(shift{attempts: n + n/2, handler: failOdd})
	expect(t, "failed jobs", e.counts().Total(errand.Failed), n/2)
}

func manyKinds(t *trial, n int) {
	e, kinds := openErrand(t), make([]*errand.Kind[args], 500)
	for i := range kinds {
		kinds[i] = errand.Define[args](fmt.Sprint("kind-", i))
	}
	e.store("enqueue", n, func(i int) errand.Request { return kinds[i%len(kinds)].With(argsFor(i)) })
	e.eachInterface("first page", func(o operator) { o.firstPage(errand.Enqueued) })
	e.work(shift{kinds: kinds, attempts: n})
}

func manyQueues(t *trial, n int) {
	const queues = 1000
	e := openErrand(t)
	e.store("enqueue", n, func(i int) errand.Request {
		return welcome.With(argsFor(i), errand.Queue("queue-"+strconv.Itoa(i%queues)))
	})
	e.eachInterface("list queues", func(o operator) { expect(t, "queues", o.queues(), min(n, queues)) })
	e.work(shift{attempts: n})
}

func manySchedules(t *trial, n int) {
	e, schedules := openErrand(t), make([]errand.Schedule, max(1, n/100))
	tick := time.Now().Add(time.Second + time.Duration(len(schedules))*200*time.Microsecond).Truncate(time.Second).Add(time.Second)
	spec := tick.UTC().Format("5 4 15 2 1 *")
	for i := range schedules {
		schedules[i] = errand.Schedule{Name: fmt.Sprint("tenant-", i), Spec: spec, Request: welcome.With(argsFor(i))}
	}
	var wait func()
	t.serverStep("declare", func() {
		wait = e.start(shift{config: errand.ServerConfig{Schedules: schedules}, attempts: len(schedules)})
	})
	if time.Now().After(tick) {
		t.Fatalf("declaring took %v too long", time.Since(tick))
	}
	var late time.Duration
	t.serverStep("tick and run", func() {
		wait()
		late = time.Since(tick)
	})
	t.steps[len(t.steps)-1].took = late
	e.eachInterface("list schedules", func(o operator) { expect(t, "schedules", o.schedules(), len(schedules)) })
}

func besideDelayed(t *trial, n int) {
	e := openErrand(t)
	e.store("enqueue", n, func(i int) errand.Request {
		return welcome.With(argsFor(i), errand.Delay(24*time.Hour+rand.N(time.Hour)))
	})
	inCalls(tenthOf(n), e.enqueueMany)
	e.work(shift{attempts: tenthOf(n), staying: n})
}

func besideForeign(t *trial, n int) {
	e := openErrand(t)
	t.must(e.enqueueRequests(n, func(i int) errand.Request { return slotHolder.With(argsFor(i)) }))
	inCalls(tenthOf(n), e.enqueueMany)
	e.work(shift{attempts: tenthOf(n), staying: n})
}

// dueTogether starts its server once the moment has passed, so that storing may take any time.
func dueTogether(t *trial, n int) {
	e := openErrand(t)
	moment := time.Now().Add(300*time.Millisecond + time.Duration(n)*12*time.Microsecond)
	t.must(e.enqueueRequests(n, welcomeWith(errand.At(moment))))
	expect(t, "jobs stored before their moment", e.counts().Total(errand.Scheduled), n)
	t.sleep(time.Until(moment))
	e.work(shift{attempts: n})
}

func manyChildren(t *trial, n int) {
	e := openErrand(t)
	parent, err := e.client.Enqueue(t.ctx, welcome.With(args{}))
	t.must(err)
	e.store("enqueue", tenthOf(n), welcomeWith(errand.After(parent)))
	e.work(shift{attempts: tenthOf(n) + 1})
}

func enqueueWhileDraining(t *trial, n int) {
	const callers = 8
	e, each := openErrand(t), max(1, n/2/callers)
	inCalls(n/2, e.enqueueMany)
	t.step("enqueue and drain", func() {
		wait := e.start(shift{attempts: n/2 + callers*each})
		var group errgroup.Group
		for range callers {
			group.Go(func() error { return e.enqueueRequests(each, welcomeWith()) })
		}
		t.must(group.Wait())
		wait()
	})
}

func manyMembers(t *trial, n int) {
	e := openErrand(t)
	members := max(1, n-1) // the batch counts towards the limit on one call
	t.step("enqueue", func() {
		batch := errand.NewBatch("import")
		for i := range members {
			batch.Add(welcome.With(argsFor(i)))
		}
		_, err := e.client.EnqueueBatch(t.ctx, batch)
		t.must(err)
	})
	e.work(shift{attempts: members})
}

func gatedJobs(t *trial, n int) {
	e := openErrand(t)
	e.store("enqueue", tenthOf(n), func(i int) errand.Request {
		tenant := "tenant-" + strconv.Itoa(i%100)
		return welcome.With(argsFor(i), errand.Limit(tenant, 5), errand.Rate(tenant, 1000, time.Second))
	})
	e.work(shift{attempts: tenthOf(n)})
}

func keyedJobs(t *trial, n int) {
	e := openErrand(t)
	debounce := func(key string) errand.Option { return errand.Debounce(key, time.Millisecond) }
	keyed := func(i int) errand.Request {
		option := []func(string) errand.Option{errand.IdempotencyKey, errand.Unique, debounce}[i%3]
		return welcome.With(argsFor(i), option("user-"+strconv.Itoa(i)))
	}
	e.store("enqueue", tenthOf(n), keyed)
	e.store("enqueue again", tenthOf(n), keyed)
	e.work(shift{attempts: tenthOf(n)})
}

func steppingHandlers(t *trial, n int) {
	e := openErrand(t)
	inCalls(tenthOf(n), e.enqueueMany)
	e.work(shift{attempts: tenthOf(n), handler: func(ctx context.Context, a args) error {
		_, err := errand.Step(ctx, "charge", func(context.Context) (int, error) { return a.UserID, nil })
		return errors.Join(err, errand.DoStep(ctx, "ship", func(context.Context) error { return nil }))
	}})
}

func operate(t *trial, n int) {
	e, tenth := openErrand(t), tenthOf(n)
	t.must(e.enqueueRequests(tenth, welcomeWith(errand.Retries(0))))
	server := errand.NewServer(e.client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	welcome.Handle(server, func(context.Context, args) error { return errNoMailbox })
	t.must(server.Drain(t.ctx))
	for _, o := range e.operators() {
		t.must(e.enqueueRequests(tenth, welcomeWith(errand.Tags(o.name()))))
	}
	inCalls(max(0, n-e.counts().Total()), e.enqueueMany)

	var id errand.ID
	e.eachInterface("enqueue one", func(o operator) { id = o.enqueue() })
	e.eachInterface("read one", func(o operator) { o.show(id) })
	e.eachInterface("first page", func(o operator) { o.firstPage(errand.Failed) })
	e.eachInterface("list all failed", func(o operator) { expect(t, "failed jobs", o.list(errand.Failed, ""), tenth) })
	e.eachInterface("search all failed", func(o operator) { expect(t, "matches", o.list(errand.Failed, "absent"), 0) })
	for _, a := range []action{cancelJobs, requeueJobs, deleteJobs} {
		e.eachInterface(string(a)+" by tag", func(o operator) { expect(t, "jobs changed", o.act(a, o.name()), tenth) })
	}
}
