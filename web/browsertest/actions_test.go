package browsertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/intercept"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
	"github.com/errand/errand/web"
)

// A scene is an admin's browser on a fresh store.
type scene struct {
	*browser
	client *errand.Client
	store  *faultyStore
}

func TestInChromium(t *testing.T) { playScenes(t, startChromium) }
func TestInFirefox(t *testing.T)  { playScenes(t, startFirefox) }

// playScenes shares one browser between the scenes, since starting it takes longer than most of them.
func playScenes(t *testing.T, start starter) {
	d := start(t, complaints(t, "status of 409", "status of 401", "ERR_EMPTY_RESPONSE", "ERR_CONNECTION_REFUSED"))
	for _, s := range []struct {
		name string
		play func(scene)
	}{
		{"Back", scene.back}, {"DoubleClicks", scene.doubleClicks}, {"PendingActions", scene.pendingActions}, {"Focus", scene.focus},
		{"StalePages", scene.stalePages}, {"MovingJobs", scene.movingJobs}, {"Batches", scene.batches}, {"Search", scene.search},
		{"Times", scene.times}, {"ExpiredSignIn", scene.expiredSignIn},
		{"FailingNow", scene.failingNow}, {"Kinds", scene.kinds}, {"ManySchedules", scene.manySchedules}, {"Retention", scene.retention},
	} {
		t.Run(s.name, func(t *testing.T) {
			faulty := newFaultyStore()
			client, root := site(t, faulty)
			b := &browser{t: t, driver: d, root: root}
			b.visit(web.SignInPath(adminToken))
			s.play(scene{b, client, faulty})
			check(t, d.navigate("about:blank"))
		})
	}
}

// handleOrders fails the orders that have a note.
func handleOrders(_ context.Context, o order) error {
	if o.Note != "" {
		return errors.New(o.Note)
	}
	return nil
}

func (s scene) drain() {
	server := errand.NewServer(s.client, errand.ServerConfig{Logger: quiet, Lease: time.Minute})
	ship.Handle(server, handleOrders)
	check(s.t, server.Drain(s.t.Context()))
}

func (s scene) failedJob() errand.ID {
	id := enqueue(s.t, s.client, 1, ship.With(order{Note: "no address"}))
	s.drain()
	return id
}

func (s scene) job(id errand.ID) *errand.Job {
	s.t.Helper()
	j, err := s.client.Job(s.t.Context(), id)
	check(s.t, err)
	return j
}

func (s scene) counts(want int, states ...errand.State) {
	s.t.Helper()
	counts, err := s.client.Counts(s.t.Context())
	check(s.t, err)
	if got := counts.Total(states...); got != want {
		s.t.Errorf("%d jobs are %v, want %d", got, states, want)
	}
}

func (s scene) pausedQueues() (names []string) {
	queues, err := s.client.Queues(s.t.Context())
	check(s.t, err)
	for _, q := range queues {
		if q.Paused {
			names = append(names, q.Name)
		}
	}
	return names
}

func (s scene) paused(want ...string) {
	s.t.Helper()
	if got := s.pausedQueues(); !slices.Equal(got, want) {
		s.t.Errorf("the paused queues are %v, want %v", got, want)
	}
}

func (s scene) summary() string {
	counts, err := s.client.Counts(s.t.Context())
	check(s.t, err)
	return fmt.Sprintf("%d enqueued, %d cancelled, paused %v", counts.Total(errand.Enqueued), counts.Total(errand.Cancelled), s.pausedQueues())
}

func (s scene) settle() { s.until("pending.size === 0") }

func tick(id errand.ID) string { return fmt.Sprintf("[name=id][value='%s']", id) }

func (s scene) back() {
	first, second, third := s.failedJob(), s.failedJob(), s.failedJob()
	s.visit("/jobs?state=failed")
	s.click(tick(second))
	s.click(tick(third))
	s.click("#job-" + first.String() + " a")
	s.see("h1", "Failed")
	s.failedJob()
	s.failedJob()
	s.eval("history.back()")
	s.see("h1", "Failed jobs")
	// A browser may keep the page with its ticks, or load it afresh with none.
	if got := s.eval("ticked().map((box) => box.value)"); got != "" && got != third.String()+","+second.String() {
		s.t.Errorf("the ticks moved to %s", got)
	}

	enqueue(s.t, s.client, 2, errand.Define[order]("pack").With(order{}))
	s.visit("/jobs?state=enqueued")
	s.until(`$("[value=pack]") || void setTimeout(() => location.reload(), 200)`) // counts are kept for a second
	s.typeIn("[name=kind]", "p")
	s.until(`location.search.includes("kind=pack")`)
	s.click("[data-bulk=cancel]")
	s.see("#ask-about", "pack")
	s.expect(`$$("#ask button").map((button) => button.textContent)`, "Back,Cancel 2 jobs")
	s.click("#ask-no")
	s.eval("history.back()")
	s.until(`location.search === "?state=enqueued" && $("[name=kind]").value === ""`)
	s.click("[data-bulk=cancel]")
	s.see("#ask-about", "Any")
}

func (s scene) doubleClicks() {
	ctx := s.t.Context()
	check(s.t, s.client.SetSchedule(ctx, errand.Schedule{Name: "s", Spec: "@every 99h", Request: ship.With(order{}), Overlap: errand.OverlapAllow}))
	for _, gap := range []time.Duration{80 * time.Millisecond, 400 * time.Millisecond} {
		twice := func(path, button, want string) {
			s.t.Helper()
			s.visit(path)
			s.clicks(button, 2, gap)
			s.settle()
			got := s.summary()
			// Firefox's clicks bear the time at which it got round to them.
			if _, inFirefox := s.driver.(*firefox); got != want && inFirefox && s.clicksTook > 600*time.Millisecond {
				s.t.Skipf("the machine is too busy for a double click: it took %s", s.clicksTook)
			}
			if got != want {
				s.t.Fatalf("after two clicks on %s, %s apart: %s, want %s", button, gap, got, want)
			}
		}
		twice("/jobs/"+s.failedJob().String(), "#requeue", "1 enqueued, 0 cancelled, paused []")
		twice("/schedules", "[data-call*=trigger]", "2 enqueued, 0 cancelled, paused []")
		succeeded := enqueue(s.t, s.client, 1, ship.With(order{}))
		s.drain()
		twice("/jobs/"+succeeded.String(), "#requeue", "1 enqueued, 0 cancelled, paused []")
		s.see("#aside", "Copy of")

		check(s.t, s.client.PauseQueue(ctx, "other"))
		twice("/queues", "[data-call$='pause?name=default']", "1 enqueued, 0 cancelled, paused [default other]")
		twice("/", "[data-call$='resume?name=default']", "1 enqueued, 0 cancelled, paused [other]")
		check(s.t, s.client.ResumeQueue(ctx, "other"))
	}
}

func (s scene) pendingActions() {
	enqueue(s.t, s.client, 1, ship.With(order{}, errand.Queue("a")))
	enqueue(s.t, s.client, 1, ship.With(order{}, errand.Queue("b")))
	s.visit("/queues")
	s.see("#list", "Pause")
	s.store.writes.Lock()
	release := sync.OnceFunc(s.store.writes.Unlock)
	defer release()
	s.click("[data-call$='name=a']")
	s.click("[data-call$='name=b']")
	s.eval("refresh(false)")
	s.expect(`$$("[aria-busy=true]").length`, "2")
	release()
	s.settle()
	s.paused("a", "b")
}

func (s scene) focus() {
	check(s.t, s.client.PauseQueue(s.t.Context(), "mail"))
	s.visit("/")
	s.see("#attention", "mail")
	s.eval(`$("[data-call*=resume]").focus()`)
	check(s.t, s.client.PauseQueue(s.t.Context(), "billing"))
	s.see("#attention", "billing")
	check(s.t, s.driver.keys(kb.Enter))
	s.see("#toast", "Queue resumed")
	s.paused("billing")
}

func (s scene) stalePages() {
	id, other := s.failedJob(), s.failedJob()
	requeue := func() {
		_, err := s.client.ActingAs("bob").Requeue(s.t.Context(), id)
		check(s.t, err)
		s.drain()
	}
	s.visit("/jobs/" + id.String())
	s.eval(`getSelection().selectAllChildren($("#error"))`)
	s.see("#frozen", "Updates wait")
	// A click may end the selection, and a refresh could then come first.
	s.eval(`$("#app").removeAttribute("data-live")`)
	requeue()
	s.click("#requeue")
	s.see("#toast", "has changed since it was shown: it is now failed (requeued by bob)")
	s.see("#timeline", "requeued by bob")
	s.counts(0, errand.Enqueued)

	s.visit("/jobs")
	s.click("#tick-all")
	s.expect(`$$("#bulk button:not([hidden])").map((button) => button.dataset.bulk)`, "requeue,delete")
	requeue()
	s.click("[data-bulk=delete]")
	s.click("#ask-yes")
	s.see("#toast", "Deleted 1 of 2 jobs. Job "+id.String()+" has changed")
	if _, err := s.client.Job(s.t.Context(), other); !errors.Is(err, errand.ErrNotFound) || s.job(id).State != errand.Failed {
		s.t.Errorf("the job that had not changed: %v", err)
	}
}

func (s scene) movingJobs() {
	ctx := s.t.Context()
	request := ship.With(order{Note: "down"}, errand.Retries(5), errand.Backoff(time.Hour, time.Hour))
	enqueue(s.t, s.client, 2500, request)
	s.drain()
	s.visit("/jobs?state=retrying")
	s.click("[data-bulk=cancel]")
	s.see("#ask", "Cancel 2,500 jobs?")
	// While the question is open, all of them run again, some of them stay enqueued, and another joins.
	_, err := s.client.RunNowWhere(ctx, errand.Filter{States: []errand.State{errand.Retrying}})
	check(s.t, err)
	late := enqueue(s.t, s.client, 1, request)
	s.drain()
	page, err := s.client.Find(ctx, errand.Filter{Limit: 11})
	check(s.t, err)
	for _, j := range slices.DeleteFunc(page.Jobs, func(j *errand.Job) bool { return j.ID == late })[:10] {
		check(s.t, s.client.RunNow(ctx, j.ID))
	}
	s.click("#ask-yes")
	s.see("#toast", "Cancelled 2,490 of 2,500 jobs. The rest no longer matched.")
	s.counts(1, errand.Retrying)
}

func (s scene) batches() {
	ctx := s.t.Context()
	batch := errand.NewBatch("import")
	member := batch.Add(ship.With(order{Note: "torn"}))
	for range 200 {
		batch.Add(ship.With(order{}))
	}
	id, err := s.client.EnqueueBatch(ctx, batch)
	check(s.t, err)
	next := enqueue(s.t, s.client, 1, ship.With(order{}, errand.After(id)))
	s.visit("/jobs/" + id.String())
	s.click("#cancel")
	s.see("#ask", "Cancel this batch and 201 members?")
	s.click("#ask-no")

	s.drain()
	s.visit("/jobs?state=failed&kind=import")
	s.click("[data-bulk=delete]")
	s.see("#ask", "Delete 202 jobs?")
	s.click("#ask-no")
	s.click(tick(id))
	s.click("[data-bulk=delete]")
	s.see("#ask[open]", "That includes 201 members of 1 batch")

	check(s.t, s.client.Delete(ctx, member))
	s.visit("/jobs/" + id.String())
	s.click("#requeue")
	s.click("#ask-yes")
	s.see("#toast", "has nothing to requeue")
	s.click("#give-up")
	s.see("#ask", "Go on without 1 failed of its 201 members?")
	s.click("#ask-yes")
	s.see("h1", "Succeeded")
	if state := s.job(next).State; state != errand.Enqueued {
		s.t.Errorf("the job that waits for the batch is %s", state)
	}
}

func (s scene) search() {
	const customer = "01900000-0000-7000-8000-00000000c0de"
	wanted := enqueue(s.t, s.client, 1, ship.With(order{Note: "ada@example.com " + customer}))
	enqueue(s.t, s.client, 600, ship.With(order{}))
	s.store.slow.Store(true)
	find := func(text string) {
		s.visit("/jobs?state=enqueued")
		s.typeIn("[name=q]", text+kb.Enter)
	}
	for _, text := range []string{" ada@example.com ", wanted.String()[28:], customer} {
		find(text)
		s.until(fmt.Sprintf(`location.search.includes("q=") && $("#job-%s") && shownRows() === 1 && !$(".more a")`, wanted))
	}
	find(wanted.String() + " ")
	s.see(".crumbs", wanted.String())
	find("nobody")
	s.see("#list", "No job matches")

	enqueue(s.t, s.client, 20_000, ship.With(order{}))
	s.visit("/jobs?q=ada")
	s.see(".more", "Searched about")
	s.expect(`$$("#bulk button:not([hidden])").length`, "0")
	s.click("#stop")
	s.see(".more", "Keep searching")
}

func (s scene) times() {
	id := enqueue(s.t, s.client, 1, ship.With(order{}, errand.At(time.Date(2100, 1, 31, 8, 0, 0, 0, time.UTC))))
	s.visit("/jobs/" + id.String())
	s.see("#waiting", "2100-01-31 08:00:00 UTC")
	s.click("[data-switch-zone]")
	s.see("#waiting", "2100-01-31 17:00:00 GMT+9")
	s.click("#move")
	s.expect(`$("#reschedule [name=at]").value.slice(0, 16)`, "2100-01-31T17:00")
	s.eval(`$("#reschedule [name=at]").value = "2100-02-01T09:30"`)
	s.click("#reschedule .primary")
	s.see("#waiting", "2100-02-01 09:30:00 GMT+9")
	if got, want := s.job(id).RunAt, time.Date(2100, 2, 1, 0, 30, 0, 0, time.UTC); !got.Equal(want) {
		s.t.Errorf("the job runs at %s, want %s", got, want)
	}
}

// A faultyStore can be down, hold writes back, or be slow enough that each part of a search is short.
type faultyStore struct {
	store.Store
	down, slow atomic.Bool
	writes     sync.RWMutex
}

func (s *faultyStore) Commit(ctx context.Context, c store.Change) error {
	s.writes.RLock()
	defer s.writes.RUnlock()
	return s.Store.Commit(ctx, c)
}

func newFaultyStore() *faultyStore {
	s := new(faultyStore)
	s.Store = intercept.BeforeJobReads(memstore.New(), func(context.Context) error {
		if s.down.Load() {
			return errors.New("connection refused")
		}
		if s.slow.Load() {
			time.Sleep(40 * time.Millisecond)
		}
		return nil
	})
	return s
}
