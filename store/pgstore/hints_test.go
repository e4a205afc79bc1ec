package pgstore_test

import (
	"testing"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/pgstore"
)

type watcher struct {
	t     *testing.T
	hints chan store.Hint
	stop  func()
}

// watch returns once s listens, which it shows by hinting every topic.
func watch(t *testing.T, s store.Store) watcher {
	w := watcher{t: t, hints: make(chan store.Hint, 1000)}
	w.stop = s.Watch(func(h store.Hint) { w.hints <- h })
	w.expectAll()
	return w
}

func (w watcher) expect(topics ...store.Topic) {
	w.t.Helper()
	for _, topic := range topics {
		if got := <-w.hints; got.Topic != topic {
			w.t.Fatalf("heard %+v; want the topic %d", got, topic)
		}
	}
}

func (w watcher) expectAll() {
	w.t.Helper()
	w.expect(store.Work, store.JobDue, store.RecordDue, store.Ended, store.Control)
}

func TestHintsReachOtherProcessesOnly(t *testing.T) {
	pg := testserver.SharedPostgres(t)
	url := pg.StoreURL()
	a, b, stranger := open(t, url), open(t, url), open(t, pg.StoreURL())
	atA, atB := watch(t, a), watch(t, b)

	stranger.Notify(store.Hint{Topic: store.JobDue})
	must(t, stranger.Close())
	a.Notify(store.Hint{Topic: store.Work, Lane: mail})
	atA.expect(store.Work)
	atB.expect(store.Work)

	// Close sends what is left. An echo of a's own hint would come before it.
	b.Notify(store.Hint{Topic: store.Control})
	must(t, b.Close())
	atA.expect(store.Control)
}

func TestListensOnlyWhileWatched(t *testing.T) {
	pg, name := testserver.SharedPostgres(t), testserver.NewSchema()
	s, admin := open(t, pg.StoreURL()+"&application_name="+name), connect(t, pg.URL)
	const listeners = "SELECT count(*) = $2 FROM pg_stat_activity WHERE application_name = $1 AND query ~ '^(LISTEN|-- ping)'"
	for range 2 {
		await(t, admin, listeners, name, 0)
		first := watch(t, s)
		stopSecond := s.Watch(func(store.Hint) {})
		first.stop()
		first.stop()
		await(t, admin, listeners, name, 1)
		stopSecond()
	}
}

func TestListeningMendsItself(t *testing.T) {
	t.Parallel()
	pg := testserver.StartPostgres(t)
	proxy := testserver.StartProxy(t, pg.Addr)
	w := watch(t, open(t, pg.Via(proxy.Addr).URL))
	restart := func() {
		pg.Kill()
		pg.Start()
	}
	for _, fault := range []func(){proxy.Cut, proxy.Stall, restart} {
		fault()
		w.expectAll()
		producer := open(t, pg.URL, pgstore.MustExist())
		producer.Notify(store.Hint{Topic: store.Ended})
		w.expect(store.Ended)
	}
}
