package sqlitestore_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlitestore"
	"github.com/errand/errand/store/storetest"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		os.Exit(runChild(role, os.Args[1]))
	}
	goleak.VerifyTestMain(m)
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, newPath(t)) })
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func wantCount(t *testing.T, s store.Store, state store.State, want int) {
	t.Helper()
	if n := count(t, s, state); n != want {
		t.Fatalf("%d jobs are in state %d, want %d", n, state, want)
	}
}

func wantFiles(t *testing.T, folder string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	must(t, err)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	if strings.Join(names, "/") != strings.Join(want, "/") {
		t.Fatalf("the folder holds %q, want %q", names, want)
	}
}

func wantPrivate(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Fatalf("%s has the mode %v", path, info.Mode())
	}
}

func wantIntact(t *testing.T, s *sqlitestore.Store) {
	t.Helper()
	var verdict string
	must(t, s.DB().QueryRow("PRAGMA integrity_check").Scan(&verdict))
	if verdict != "ok" {
		t.Fatal(verdict)
	}
}

func TestOddPaths(t *testing.T) {
	for _, name := range []string{"a b+c", "50%25#1", "x?mode=ro&y=", "a file:é'"} {
		if runtime.GOOS == "windows" && strings.ContainsAny(name, "?:") {
			continue
		}
		folder := filepath.Join(t.TempDir(), name)
		must(t, os.Mkdir(folder, 0o755))
		t.Chdir(folder)
		s := open(t, name)
		must(t, s.Insert(t.Context(), newJobs(1)))
		for _, suffix := range []string{"", "-wal", "-shm"} {
			wantPrivate(t, name+suffix)
		}
		must(t, s.Backup(t.Context(), name+"2"))
		must(t, s.Close())
		wantFiles(t, folder, name, name+"2")
	}
}

func TestBadPaths(t *testing.T) {
	folder := t.TempDir()
	for path, want := range map[string]string{
		"":                                   "needs the path of a file",
		":memory:":                           "memstore",
		"file:x.db":                          "not a URL",
		"x.db?_journal_mode=WAL":             "not a URL",
		"postgres://app:secret@localhost/db": "not a URL",
		folder:                               "is a folder",
		filepath.Join(folder, "no", "such"):  "does not exist",
	} {
		_, err := sqlitestore.Open(t.Context(), path)
		wantError(t, err, want)
	}
	wantFiles(t, folder)
}

// wantRefused checks that Open fails and leaves the file and its folder as they were.
func wantRefused(t *testing.T, path, want string, opts ...sqlitestore.Option) {
	t.Helper()
	before, err := os.ReadFile(path)
	must(t, err)
	_, err = sqlitestore.Open(t.Context(), path, opts...)
	wantError(t, err, want)
	after, err := os.ReadFile(path)
	must(t, err)
	if !bytes.Equal(before, after) {
		t.Fatal("the file changed")
	}
	wantFiles(t, filepath.Dir(path), filepath.Base(path))
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	for _, text := range []string{"\n", "hi", strings.Repeat("a long letter\n", 1000)} {
		path := newPath(t)
		must(t, os.WriteFile(path, []byte(text), 0o644))
		wantRefused(t, path, "not a database")
	}
}

func TestMustExist(t *testing.T) {
	path := newPath(t)
	if _, err := sqlitestore.Open(t.Context(), path, sqlitestore.MustExist()); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v, want fs.ErrNotExist", err)
	}
	wantFiles(t, filepath.Dir(path))

	db, err := sql.Open("sqlite", path)
	must(t, err)
	_, err = db.Exec("CREATE TABLE users (name)")
	must(t, errors.Join(err, db.Close()))
	wantRefused(t, path, "no errand store", sqlitestore.MustExist())

	must(t, open(t, path).Close())
	s, err := sqlitestore.Open(t.Context(), path, sqlitestore.MustExist())
	must(t, err)
	must(t, s.Close())
}

func TestNewerFormats(t *testing.T) {
	path := newPath(t)
	for _, upgrade := range []string{
		"ALTER TABLE errand_jobs ADD COLUMN extra TEXT; UPDATE errand_store SET format = 7",
		"UPDATE errand_store SET oldest_format = 7",
	} {
		s := open(t, path)
		must(t, s.Insert(t.Context(), newJobs(1)))
		_, err := s.DB().Exec(upgrade)
		must(t, errors.Join(err, s.Close()))
	}
	wantRefused(t, path, "newer errand changed this store to format 7")
}

// repeat calls fn again and again until stop is called or the test ends.
func repeat(t *testing.T, fn func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		for ctx.Err() == nil {
			if err := fn(ctx); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		wg.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestBackupOfALiveStore(t *testing.T) {
	path := newPath(t)
	s := open(t, path)
	must(t, s.Insert(t.Context(), newJobs(1000)))
	stop := repeat(t, func(ctx context.Context) error { return s.Insert(ctx, newJobs(10)) })
	backup := newPath(t)
	must(t, s.Backup(t.Context(), backup))
	stop()
	wantFiles(t, filepath.Dir(backup), filepath.Base(backup))
	wantPrivate(t, backup)

	restored := open(t, backup)
	wantIntact(t, restored)
	n := count(t, restored, store.Enqueued)
	claimed, err := finishAndClaim(t.Context(), restored, nil, n+1, lane.Kind)
	must(t, err)
	if n < 1000 || n%10 != 0 || len(claimed) != n {
		t.Fatalf("the copy counts %d jobs and holds %d", n, len(claimed))
	}

	if err := s.Backup(t.Context(), path); !errors.Is(err, fs.ErrExist) {
		t.Fatalf("backing up over the store: %v", err)
	}
	wantError(t, s.Backup(t.Context(), path+"-journal"), "a file of its own")
	wantError(t, s.Backup(t.Context(), filepath.Join(t.TempDir(), "no", "such")), "does not exist")
}

func TestDeletedJobsLeaveNothingBehind(t *testing.T) {
	s := open(t, newPath(t))
	var firstPages int
	for round := range 10 {
		jobs := newJobs(200)
		for i := range jobs {
			jobs[i].Labels, jobs[i].Args = []string{"a", "b"}, make([]byte, 1+i*20)
		}
		must(t, s.Insert(t.Context(), jobs))
		jobs, _, err := s.Jobs(t.Context(), store.Filter{}, store.Page{Limit: len(jobs)})
		must(t, err)
		must(t, s.Commit(t.Context(), store.Change{DeleteJobs: jobs}))
		var pages int
		must(t, s.DB().QueryRow("PRAGMA page_count").Scan(&pages))
		if round == 0 {
			firstPages = pages
		} else if pages > firstPages+5 {
			t.Fatalf("the file grew from %d to %d pages", firstPages, pages)
		}
	}
}
