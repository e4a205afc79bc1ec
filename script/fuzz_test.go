package script

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/script/internal/journal"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

func FuzzSettings(f *testing.F) {
	for _, seed := range []string{
		"", "[]", "{\x00}", "\xef\xbb\xbf{/* note */ \"schedule\": \"0 */5 * * * *\", \"zone\": \"Romance Standard Time\",} // end",
		"\xff\xfe{\x00}\x00", `{"is_singleton": "yes", "stopping_wait_time": 60, "signal_after": "2s", "timeout": -1, "Retries": 2}`,
		`{"command": "a \"b c\"", "env": {"A": "b"}, "env_file": ".env", "host": "h", "retries": 3, "idle_timeout": "1h"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		for _, typ := range []Type{Triggered, Continuous} {
			s, _, err := parseSettings(file, typ)
			if err != nil {
				continue
			}
			if again, _, err := parseSettings(s.JSON, typ); err != nil || !reflect.DeepEqual(again, s) {
				t.Fatalf("%q means %+v, but without its comments %+v, %v", file, s, again, err)
			}
			if _, err := json.Marshal(s); err != nil {
				t.Fatalf("%q cannot be stored: %v", file, err)
			}
			if signal, kill := s.stopTimes(typ, true); signal < 0 || kill <= signal {
				t.Fatalf("%q signals after %s and kills after %s", file, signal, kill)
			}
		}
	})
}

// FuzzRecords edits one of the records that scripts have. Nothing may then
// panic, and the scripts can still be listed, deleted and deployed again.
func FuzzRecords(f *testing.F) {
	for which := range uint8(16) {
		f.Add(which, uint16(0), uint16(9999), []byte("null"))
		f.Add(which, uint16(0), uint16(9999), []byte(`{"Current":{},"Previous":{}}`))
		f.Add(which, uint16(9), uint16(3), []byte(`-1`))
	}
	refs := []Ref{{"job", Triggered}, {"daemon", Continuous}}
	f.Fuzz(func(t *testing.T, which uint8, at, cut uint16, insert []byte) {
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		ctx, s := t.Context(), memstore.New()
		defer s.Close()
		c := NewClient(errand.NewClient(s))
		deploy := func(ref Ref) {
			_, err := c.Deploy(ctx, ref, FromReader("run.sh", strings.NewReader("true")))
			check(err)
		}
		for _, ref := range refs {
			deploy(ref)
		}
		check(c.appendStream(ctx, refs[1], []journal.Line{{Text: "line"}}))
		site, _ := json.Marshal(siteState{})
		server, _ := json.Marshal(presence{})
		check(s.Commit(ctx, store.Change{PutRecords: []store.Record{
			{Key: keyspace.ScriptSite, Value: site},
			{Key: keyspace.ScriptServer + "server", Value: server},
		}}))

		all, err := s.Scan(ctx, "", "\xff", 100)
		check(err)
		r := all[int(which)%len(all)]
		from := int(at) % (len(r.Value) + 1)
		r.Value = slices.Concat(r.Value[:from], insert, r.Value[min(from+int(cut), len(r.Value)):])
		check(s.Commit(ctx, store.Change{PutRecords: []store.Record{r}}))

		_, err = c.List(ctx)
		check(err)
		for _, ref := range refs {
			_, _ = c.Get(ctx, ref)
			_, _ = c.Run(ctx, ref, RunOptions{})
			_, _ = c.History(ctx, ref, 10)
			_, _ = c.Rollback(ctx, ref)
			_, _ = c.SetSettings(ctx, ref, []byte("{}"))
			_, _ = c.readStream(ctx, ref, 0)
			_ = c.appendStream(ctx, ref, []journal.Line{{Text: "line"}})
			check(c.Delete(ctx, ref))
			deploy(ref)
		}
	})
}
