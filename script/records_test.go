package script

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/script/internal/journal"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

var service = Ref{"worker", Continuous}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func deployText(t *testing.T, c *Client, text string) Deployment {
	t.Helper()
	d, err := c.Deploy(t.Context(), service, FromReader("run.sh", strings.NewReader(text)))
	must(t, err)
	return d
}

func TestRewrittenRecordsKeepUnknownMembers(t *testing.T) {
	ctx, s := t.Context(), memstore.New()
	defer s.Close()
	jobs := errand.NewClient(s)
	r, err := NewRunner(jobs, errand.NewServer(jobs, errand.ServerConfig{}), Config{Dir: t.TempDir(), Site: Site{HistorySize: 7}})
	must(t, err)
	must(t, r.Start(ctx))
	c := r.client
	read := func(key string) store.Record {
		found, err := s.Records(ctx, []string{key})
		must(t, err)
		return found[0]
	}
	insert := func(key, after, member string) {
		record := read(key)
		record.Value = bytes.Replace(record.Value, []byte(after), []byte(after+member+","), 1)
		must(t, s.Commit(ctx, store.Change{PutRecords: []store.Record{record}}))
	}

	deployText(t, c, "echo 1")
	for _, key := range []string{scriptKey(service), keyspace.ScriptSite, r.presenceKey} {
		insert(key, "{", `"Later":"record"`)
	}
	insert(scriptKey(service), `"Current":{`, `"Later":"version"`)
	insert(scriptKey(service), `"Settings":{`, `"Later":"settings"`)

	// wantAt checks that the members are on the first version alone, wherever that has moved.
	wantAt := func(position int) {
		t.Helper()
		type version struct {
			Later    string
			Settings struct{ Later string }
		}
		var got struct {
			Current, Previous version
			Older             []version
		}
		must(t, json.Unmarshal(read(scriptKey(service)).Value, &got))
		for i, v := range append([]version{got.Current, got.Previous}, got.Older...) {
			if (v.Later == "version") != (i == position) || (v.Settings.Later == "settings") != (i == position) {
				t.Errorf("version %d is %+v, and the unknown members belong to version %d", i, v, position)
			}
		}
	}
	must(t, c.Stop(ctx, service))
	wantAt(0)
	deployText(t, c, "echo 2")
	wantAt(1)
	_, err = c.Rollback(ctx, service)
	must(t, err)
	wantAt(0)
	deployText(t, c, "echo 3")
	deployText(t, c, "echo 4")
	wantAt(2)

	must(t, c.SetOnEnd(ctx, errand.Define[errand.Alert]("ended")))
	r.setState(scriptState{Ref: service})
	must(t, r.writePresence(ctx))
	for key, change := range map[string]string{scriptKey(service): `"Stopped":true`, keyspace.ScriptSite: `"OnEnd":"ended"`, r.presenceKey: service.key()} {
		if value := string(read(key).Value); !strings.Contains(value, `"Later":"record"`) || !strings.Contains(value, change) {
			t.Errorf("%s lacks its unknown member or %s: %s", key, change, value)
		}
	}
}

// A lossyStore loses the reply to every other commit. Unless it applies them, it loses those commits too.
type lossyStore struct {
	store.Store
	applies, lost bool
	afterLoss     func()
}

func (s *lossyStore) Commit(ctx context.Context, c store.Change) error {
	if len(c.PutRecords)+len(c.DeleteRecords) == 0 || s.lost && !s.applies {
		s.lost = false
		return s.Store.Commit(ctx, c)
	}
	s.lost = true
	if s.applies {
		if err := s.Store.Commit(ctx, c); err != nil {
			return err
		}
	}
	s.afterLoss()
	return store.ErrUnknown
}

func TestALostReplyAppliesAChangeOnce(t *testing.T) {
	for _, applies := range []bool{true, false} {
		ctx, s := t.Context(), &lossyStore{Store: memstore.New(), applies: applies, afterLoss: func() {}}
		defer s.Close()
		c := NewClient(errand.NewClient(s))
		first, second := deployText(t, c, "echo 1"), deployText(t, c, "echo 2")
		back, err := c.IfCurrent(second.Digest).Rollback(ctx, service)
		must(t, err)
		info, err := c.Get(ctx, service)
		must(t, err)
		if !first.Changed || !second.Changed || back.Digest != first.Digest || info.Current.Digest != first.Digest || len(info.Earlier) != 1 {
			t.Errorf("after deploys %+v and %+v and a rollback to %+v, the script is %+v", first, second, back, info)
		}
		_, err = c.SetSettings(ctx, service, []byte(`{"is_singleton": true}`)) // This needs the files.
		must(t, err)

		line := []journal.Line{{Text: "same"}}
		must(t, errors.Join(c.appendStream(ctx, service, line), c.appendStream(ctx, service, line)))
		if page, err := c.readStream(ctx, service, 0); err != nil || !slices.Equal(page.Lines, []LogLine{{Text: "same"}, {Text: "same"}}) {
			t.Errorf("two appends give %+v, %v", page, err)
		}
		must(t, c.Delete(ctx, service))
		if left, err := c.db.ScanAll(ctx, "script/"); err != nil || len(left) != 1 || left[0].Key != keyspace.ScriptRevision {
			t.Errorf("a delete leaves %v, %v", left, err)
		}
	}
}

func TestALostReplyDoesNotUndoALaterChange(t *testing.T) {
	s := &lossyStore{Store: memstore.New(), applies: true}
	defer s.Close()
	other := NewClient(errand.NewClient(s.Store))
	deployText(t, other, "echo 1")
	deployText(t, other, "echo 2")
	var later Deployment
	s.afterLoss = func() { later = deployText(t, other, "echo 3") }
	if _, err := NewClient(errand.NewClient(s)).Rollback(t.Context(), service); !errors.Is(err, store.ErrUnknown) {
		t.Errorf("the rollback gives %v", err)
	}
	if info, err := other.Get(t.Context(), service); err != nil || info.Current.Digest != later.Digest {
		t.Errorf("the script is %+v, %v", info, err)
	}
}
