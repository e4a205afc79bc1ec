package sqlitestore_test

import (
	"bytes"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/sqlitestore"
)

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

// crashedStore returns a store of 500 jobs, most of them only in its -wal file, and a backup of 100.
func crashedStore(t *testing.T) (path, backup string) {
	live, path, backup := newPath(t), newPath(t), newPath(t)
	s := open(t, live)
	must(t, s.Insert(t.Context(), newJobs(100)))
	must(t, s.Backup(t.Context(), backup))
	_, err := s.DB().Exec("PRAGMA wal_checkpoint(TRUNCATE)")
	must(t, err)
	must(t, s.Insert(t.Context(), newJobs(400)))
	for _, suffix := range []string{"", "-wal"} {
		must(t, os.WriteFile(path+suffix, readFile(t, live+suffix), 0o600))
	}
	must(t, os.WriteFile(path+"-shm", make([]byte, 32<<10), 0o600))
	must(t, s.Close())
	return path, backup
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) {
	must(t, os.WriteFile(path, change(readFile(t, path)), 0o600))
}

func scribble(content []byte) []byte {
	copy(content[8192:], bytes.Repeat([]byte{0xAB}, len(content)))
	return content
}

func execute(t *testing.T, path, statements string) {
	db, err := sql.Open("sqlite", path)
	must(t, err)
	_, err = db.Exec(statements)
	must(t, errors.Join(err, db.Close()))
}

func TestRestoreOverWhateverIsThere(t *testing.T) {
	for name, spoil := range map[string]func(t *testing.T, path, backup string){
		"a crash":           func(*testing.T, string, string) {},
		"only the log":      func(t *testing.T, path, _ string) { must(t, os.Remove(path)) },
		"a careless copy":   func(t *testing.T, path, backup string) { must(t, os.WriteFile(path, readFile(t, backup), 0o600)) },
		"damaged pages":     func(t *testing.T, path, _ string) { rewrite(t, path, scribble) },
		"a file cut short":  func(t *testing.T, path, _ string) { must(t, os.Truncate(path, 5000)) },
		"another page size": func(t *testing.T, _, backup string) { execute(t, backup, "PRAGMA page_size = 16384; VACUUM") },
		"a backup in WAL":   func(t *testing.T, _, backup string) { execute(t, backup, "PRAGMA journal_mode = WAL") },
		"no database": func(t *testing.T, path, _ string) {
			must(t, errors.Join(os.WriteFile(path, []byte("some notes"), 0o600), os.Remove(path+"-wal")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			path, backup := crashedStore(t)
			spoil(t, path, backup)
			before := readFile(t, backup)
			kept, err := sqlitestore.Restore(t.Context(), path, backup)
			must(t, err)
			if left, _ := filepath.Glob(path + "-*"); len(left) > 0 || !bytes.Equal(before, readFile(t, backup)) {
				t.Errorf("%q are left, or the backup has changed", left)
			}
			wantPrivate(t, path)
			s := open(t, path)
			wantIntact(t, s)
			wantCount(t, s, store.Enqueued, 100)

			switch name {
			case "a crash":
				wantCount(t, open(t, kept), store.Enqueued, 500)
			case "only the log":
				wantFiles(t, filepath.Dir(path), filepath.Base(path), filepath.Base(path)+"-shm", filepath.Base(path)+"-wal")
			case "no database":
				if got := readFile(t, kept); string(got) != "some notes" {
					t.Errorf("kept %q", got)
				}
			default:
				wantPrivate(t, kept)
			}
		})
	}
}

func TestRefusedRestoreChangesNothing(t *testing.T) {
	path, backup := crashedStore(t)
	refuse := func(backup string, want error, says string) {
		t.Helper()
		_, err := sqlitestore.Restore(t.Context(), path, backup)
		wantError(t, err, says)
		if !errors.Is(err, want) {
			t.Errorf("%v is not %v", err, want)
		}
	}
	s := open(t, path)
	refuse(backup, sqlitestore.ErrInUse, "stop every process")
	must(t, s.Insert(t.Context(), newJobs(1)))
	must(t, s.Close())

	other := newPath(t)
	refuse(other, os.ErrNotExist, "cannot be used")
	execute(t, other, "CREATE TABLE users (id)")
	refuse(other, sqlitestore.ErrBadBackup, "no errand store")
	refuse(path, sqlitestore.ErrBadBackup, "the store itself")
	rewrite(t, backup, scribble)
	refuse(backup, sqlitestore.ErrBadBackup, "cannot be used")
	rewrite(t, backup, func([]byte) []byte { return []byte(`{"errandExport":1}`) })
	refuse(backup, sqlitestore.ErrBadBackup, "not a database")

	wantFiles(t, filepath.Dir(path), filepath.Base(path))
	wantCount(t, open(t, path), store.Enqueued, 501)
}

func TestEveryConnectionFlushesTheDrive(t *testing.T) {
	s := open(t, newPath(t))
	const flushes = "SELECT fullfsync + checkpoint_fullfsync FROM pragma_fullfsync, pragma_checkpoint_fullfsync"
	_, err := s.DB().Exec(`CREATE TABLE seen AS ` + flushes + `;
		CREATE TRIGGER spy AFTER INSERT ON errand_jobs BEGIN INSERT INTO seen ` + flushes + `; END`)
	must(t, err)
	must(t, s.Insert(t.Context(), newJobs(1)))
	var got string
	must(t, s.DB().QueryRow("WITH s(n) AS (SELECT * FROM seen) SELECT group_concat(n) FROM s").Scan(&got))
	if got != "2,2" {
		t.Errorf("of two settings, the program's and the store's connections have %s", got)
	}
}
