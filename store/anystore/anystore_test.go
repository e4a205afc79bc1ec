package anystore_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/anystore"
)

func TestMain(m *testing.M) { testserver.RunTests(m, 8) }

func open(t *testing.T, url string, opts ...anystore.Option) store.Store {
	t.Helper()
	s, err := anystore.Open(t.Context(), url, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// refusal returns the text of the error that opening url must give.
func refusal(t *testing.T, url string, opts ...anystore.Option) string {
	t.Helper()
	s, err := anystore.Open(t.Context(), url, opts...)
	if err == nil || s != nil {
		t.Fatalf("Open(%q) = %v, %v; want only an error", url, s, err)
	}
	return err.Error()
}

func TestCreatesAStoreAndFindsItAgain(t *testing.T) {
	for name, newURL := range map[string]func(*testing.T) string{
		"path":     func(t *testing.T) string { return filepath.Join(t.TempDir(), "errand.db") },
		"sqlite":   func(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "errand.db") },
		"postgres": func(t *testing.T) string { return testserver.SharedPostgres(t).StoreURL() },
		"redis":    func(t *testing.T) string { return testserver.SharedRedis(t).StoreURL() },
		"redis through Sentinel, over TLS": func(t *testing.T) string {
			primary := testserver.StartRedisWith(t, "hunter2", testserver.NewCertificate(t))
			return testserver.StartSentinel(t, primary).StoreURL() + "&password=hunter2&master_name=" + testserver.SentinelMaster
		},
	} {
		t.Run(name, func(t *testing.T) {
			url := newURL(t)
			refusal(t, url, anystore.MustExist())
			change := store.Change{PutRecords: []store.Record{{Key: "key", Value: []byte("kept")}}}
			if err := open(t, url).Commit(t.Context(), change); err != nil {
				t.Fatal(err)
			}
			records, err := open(t, url, anystore.MustExist()).Records(t.Context(), []string{"key"})
			if err != nil || string(records[0].Value) != "kept" {
				t.Errorf("the second opening read %v, %v", records, err)
			}
		})
	}
}

func TestMemory(t *testing.T) {
	if traits := open(t, "memory:").Traits(); !traits.InMemory {
		t.Errorf("memory: opened %+v", traits)
	}
	refusal(t, "memory:", anystore.MustExist())
}

func TestOtherAddressesNeverBecomeFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	for url, want := range map[string]string{
		"":                                      "empty",
		"mysql://me:hunter2@db.invalid/app":     `unknown scheme "mysql://"`,
		"memory://":                             "unknown scheme",
		"sqlite://errand.db":                    "no //",
		"sqlite:":                               "needs the path",
		"host=db.invalid password=hunter2":      "key=value",
		"Data Source=db;Password=hunter2":       "key=value",
		"db.invalid:6379,password=hunter2":      "key=value",
		"me:hunter2@tcp(db.invalid)/app":        "known form",
		":hunter2@db.invalid:6379":              "known form",
		"//me:hunter2@db.invalid/app":           "known form",
		"postgres:/me:hunter2@db.invalid/app":   "known form",
		" postgres://me:hunter2@db.invalid/app": "known form",
		"jdbc:postgresql://me:hunter2@db/app":   "known form",
		"postgres//me:hunter2@db.invalid":       "known form",
		"db.invalid:6379":                       "known form",
		"file:errand.db":                        "known form",
		":memory:":                              "known form",
		"postgres://me:hunter2%@db.invalid/app": "percent-encode",
		"redis://me:hunter2%@db.invalid":        "percent-encode",
	} {
		if got := refusal(t, url); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("Open(%q) said %q; want %q and no password", url, got, want)
		}
	}
	if files, err := os.ReadDir("."); err != nil || len(files) > 0 {
		t.Errorf("the folder holds %v, %v", files, err)
	}
}
