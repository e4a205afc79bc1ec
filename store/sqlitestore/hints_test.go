package sqlitestore_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlitestore"
)

// hintPatience only ends a test that has failed. The store itself never polls.
const hintPatience = 30 * time.Second

func init() {
	roles["announce work and exit"] = func(_ context.Context, s *sqlitestore.Store) error {
		s.Notify(store.Hint{Topic: store.Work, Lane: lane})
		return nil
	}
	roles["report two hints"] = func(_ context.Context, s *sqlitestore.Store) error {
		hints, stop := watch(s)
		defer stop()
		fmt.Println("watching")
		for range 2 {
			select {
			case h := <-hints:
				fmt.Println(h.Topic)
			case <-time.After(hintPatience):
				return context.DeadlineExceeded
			}
		}
		return nil
	}
}

func watch(s store.Store) (hints chan store.Hint, stop func()) {
	hints = make(chan store.Hint, 1000)
	return hints, s.Watch(func(h store.Hint) { hints <- h })
}

func wantHint(t *testing.T, hints chan store.Hint, want store.Hint) {
	t.Helper()
	select {
	case got := <-hints:
		if got != want {
			t.Fatalf("heard %v, want %v", got, want)
		}
	case <-time.After(hintPatience):
		t.Fatalf("did not hear %v", want)
	}
}

func announceElsewhere(t *testing.T, path string) {
	t.Helper()
	c := startChildren(t, 1, "announce work and exit", path)[0]
	c.rest()
	must(t, c.Wait())
}

func TestShortLivedProcessesWakeAWatcher(t *testing.T) {
	path := newPath(t)
	s := open(t, path)
	hints, _ := watch(s)
	for range 3 {
		// The store's own hint comes once, and not again from the file.
		s.Notify(store.Hint{Topic: store.Ended})
		wantHint(t, hints, store.Hint{Topic: store.Ended})
		announceElsewhere(t, path)
		wantHint(t, hints, store.Hint{Topic: store.Work})
	}
	must(t, s.Close())
	wantFiles(t, filepath.Dir(path), "errand.db", "errand.db-hints")
	wantPrivate(t, path+"-hints")
}

func TestHintsReachEveryProcessThoughOneWasKilled(t *testing.T) {
	path := newPath(t)
	children := startChildren(t, 3, "report two hints", path)
	for _, c := range children {
		c.awaitLine(t)
	}
	must(t, children[0].Process.Kill())
	s := open(t, path)
	for _, topic := range []store.Topic{store.Control, store.JobDue} {
		s.Notify(store.Hint{Topic: topic})
		for _, c := range children[1:] {
			c.awaitLine(t)
			if got := c.lines.Text(); got != fmt.Sprint(topic) {
				t.Fatalf("a process heard the topic %s, want %d", got, topic)
			}
		}
	}
	for _, c := range children[1:] {
		must(t, c.Wait())
	}
}

func TestAWatcherReplacesADeletedHintFile(t *testing.T) {
	path := newPath(t)
	hints, _ := watch(open(t, path))
	announceElsewhere(t, path)
	wantHint(t, hints, store.Hint{Topic: store.Work})
	// Windows refuses while the listener has the file open.
	for os.Remove(path+"-hints") != nil {
		_, err := os.Stat(path + "-hints")
		must(t, err)
	}

	sender, giveUp := open(t, path), time.After(hintPatience)
	for resend := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-resend:
			sender.Notify(store.Hint{Topic: store.Control})
		case h := <-hints:
			if h.Topic&store.Control != 0 {
				return
			}
		case <-giveUp:
			t.Fatal("hints did not resume")
		}
	}
}

func TestAnotherFileWithTheHintFilesNameIsLeftAlone(t *testing.T) {
	path, letter := newPath(t), strings.Repeat("a long letter\n", 10)
	must(t, os.WriteFile(path+"-hints", []byte(letter), 0o600))
	s := open(t, path)
	hints, _ := watch(s)
	s.Notify(store.Hint{Topic: store.Work, Lane: lane})
	wantHint(t, hints, store.Hint{Topic: store.Work, Lane: lane})
	warnings, err := s.Check(t.Context())
	must(t, err)
	if len(warnings) != 1 || !strings.Contains(warnings[0], "only by polling") {
		t.Errorf("Check says %q", warnings)
	}
	must(t, s.Close())
	if text, err := os.ReadFile(path + "-hints"); err != nil || string(text) != letter {
		t.Errorf("the file holds %q: %v", text, err)
	}
}

func TestAWatcherLetsSimulatedTimePass(t *testing.T) {
	openedOutside := open(t, newPath(t))
	synctest.Test(t, func(t *testing.T) {
		for _, s := range []store.Store{openedOutside, open(t, newPath(t))} {
			hints, stop := watch(s)
			time.Sleep(time.Hour)
			s.Notify(store.Hint{Topic: store.Control})
			wantHint(t, hints, store.Hint{Topic: store.Control})
			stop()
		}
	})
}
