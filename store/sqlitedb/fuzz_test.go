package sqlitedb

import (
	"database/sql"
	"slices"
	"testing"

	"github.com/errand/errand/store"
)

// FuzzRow edits a job's row by hand. The job beside it must still be listed and claimed.
func FuzzRow(f *testing.F) {
	f.Add(int64(1), int64(0), int64(1), []byte("sixteen bytes id"), "a\nb", []byte("{}"))
	f.Add(int64(1), int64(-1<<63), int64(-1), []byte("short"), "\n\x00\xff", []byte(nil))
	f.Add(int64(257), int64(1<<40), int64(1<<63-1), []byte("more than sixteen bytes"), "", []byte{})
	f.Fuzz(func(t *testing.T, state, number, version int64, id []byte, labels string, blob []byte) {
		db, err := sql.Open("sqlite", ":memory:")
		must(t, err)
		defer db.Close()
		db.SetMaxOpenConns(1)
		s, jobs := open(t, db), newJobs(2)
		must(t, s.Insert(t.Context(), jobs))
		_, err = db.Exec(`UPDATE OR IGNORE errand_jobs SET state = ?1, rank = ?2, changed = ?2, due = ?2, priority = ?2,
			version = ?3, claims = ?3, id = ?4, owner = ?4, labels = ?5, args = ?6, meta = ?6 WHERE seq = 1`,
			state, number, version, id, labels, blob)
		must(t, err)

		isSound := func(j store.Job) bool { return j.ID == jobs[1].ID && j.Meta != nil }
		listed, _, err := s.Jobs(t.Context(), store.Filter{}, store.Page{WithArgs: true, Limit: 10})
		if !slices.ContainsFunc(listed, isSound) {
			t.Fatalf("listed %+v, %v", listed, err)
		}
		_, claimed, err := s.Exchange(t.Context(), store.Exchange{Want: []store.Want{{Queue: "q", Kinds: []string{"k"}, N: 10}}, Owner: store.ID{1}, Now: 9})
		if !slices.ContainsFunc(claimed, isSound) {
			t.Fatalf("claimed %+v, %v", claimed, err)
		}
	})
}
