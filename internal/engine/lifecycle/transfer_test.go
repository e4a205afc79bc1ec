package lifecycle

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

// These are about records that another version, or an accident, has written.

type foreignRig struct {
	*Engine
	t      *testing.T
	server *Server
	daily  Definition
}

func newForeignRig(t *testing.T) *foreignRig {
	r := &foreignRig{
		Engine: New(memstore.New()), t: t, server: &Server{ID: RunID(NewID()), Program: "shop", Schedules: []string{"daily"}},
		daily: Definition{Name: "daily", Timing: Timing{Spec: "@every 24h"}, CatchUp: 1},
	}
	r.daily.SetDraft(r.draft())
	return r
}

func (r *foreignRig) draft() *Job {
	j := (&Kind{Name: "work"}).NewDraft()
	j.ID, j.Args = NewID(), []byte("1")
	return j
}

func (r *foreignRig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *foreignRig) read(key string) store.Record {
	found, err := r.Store.Records(r.t.Context(), []string{key})
	r.check(err)
	return found[0]
}

func (r *foreignRig) write(key string, value []byte, due store.Time) {
	put := store.Record{Key: key, Version: r.read(key).Version, Value: value, Due: due}
	r.check(r.Store.Commit(r.t.Context(), store.Change{PutRecords: []store.Record{put}}))
}

const laterMember = `"Jitter":{"Most":1970670598291982290}`

func (r *foreignRig) addLaterMember(key string, due store.Time) {
	r.write(key, append([]byte("{"+laterMember+","), r.read(key).Value[1:]...), due)
}

func TestRewritesKeepALaterVersionsMembers(t *testing.T) {
	r, ctx := newForeignRig(t), t.Context()
	r.check(r.SetSchedule(ctx, r.daily, Actor{}))
	r.addLaterMember("schedule/daily", 1)
	_, err := r.FireRecords(ctx)
	r.check(errors.Join(err, r.PauseSchedule(ctx, "daily", true, Actor{Name: "ada"}), r.PauseSchedule(ctx, "daily", false, Actor{})))
	r.check(r.Declare(ctx, r.server, []Definition{r.daily}))
	if s, err := r.Schedule(ctx, "daily"); err != nil || s.Paused || s.ChangedBy != "" || s.LastRun == (RunID{}) {
		t.Errorf("got %+v, %v", s, err)
	}

	r.check(r.Publish(ctx, []Kind{{Name: "work", Queue: "old"}}, RunID{}))
	r.addLaterMember("kind/work", 0)
	r.check(r.Publish(ctx, []Kind{{Name: "work"}}, RunID{}))
	settled := r.read("kind/work").Version
	r.check(r.Publish(ctx, []Kind{{Name: "work"}}, RunID{}))
	if k, err := r.Kind(ctx, "work"); err != nil || k.Queue != "" || r.read("kind/work").Version != settled {
		t.Errorf("got %+v, %v, or it was written again unchanged", k, err)
	}

	for _, key := range []string{"schedule/daily", "kind/work"} {
		if value := r.read(key).Value; !bytes.Contains(value, []byte(laterMember)) {
			t.Errorf("%s has become %s", key, value)
		}
	}
}

func TestADamagedScheduleIsReplacedAndSaysSo(t *testing.T) {
	for _, damage := range []string{"", `{"Name":"daily","Sp`, `{"Paused":true,"Next":"soon"}`} {
		r, ctx := newForeignRig(t), t.Context()
		r.write("schedule/daily", []byte(damage), 0)
		r.write("server/other", []byte(damage), 0)
		r.check(r.Declare(ctx, r.server, []Definition{r.daily}))
		s, err := r.Schedule(ctx, "daily")
		r.check(err)
		if s.Next == 0 || s.Paused || len(s.Skips) != 1 || !strings.Contains(s.Skips[0].Reason, "damaged") {
			t.Errorf("after %q: %+v", damage, s)
		}
	}
}

func TestDamagedAlertRecordsHoldUpNoFailure(t *testing.T) {
	r, ctx := newForeignRig(t), t.Context()
	r.write(alertsKey, []byte("["), 0)
	r.write("kind/page", []byte("{"), 0)
	j := r.draft()
	j.OnFailure = "page"
	_, err := r.Enqueue(ctx, []*Job{j})
	r.check(err)
	claim := func(kind string) []store.Job {
		_, claimed, err := r.Store.Exchange(ctx, store.Exchange{
			Want: []store.Want{{Queue: DefaultQueue, Kinds: []string{kind}, N: 1}}, Owner: NewID(), Now: store.TimeOf(time.Now()),
		})
		r.check(err)
		return claimed
	}
	r.check(r.Rescue(ctx, claim("work"), Fatal, "out of paper", 0))
	if len(claim("page")) != 1 {
		t.Error("the job's own alert was not raised")
	}
	r.check(r.SetAlert(ctx, "page", true))
	if list := string(r.read(alertsKey).Value); list != `["page"]` {
		t.Errorf("the list is %s", list)
	}
}
