package lifecycle_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/internal/engine/stats"
	"github.com/errand/errand/internal/engine/timers"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

// These are about records that another version, or an accident, has written.

func init() { lifecycle.FireRecords = new(timers.Records).Fire }

type foreignRig struct {
	*lifecycle.Engine
	t      *testing.T
	server *cluster.Server
	daily  schedule.Definition
}

func newForeignRig(t *testing.T) *foreignRig {
	r := &foreignRig{
		Engine: lifecycle.New(memstore.New()), t: t, server: &cluster.Server{ID: uuid.UUID(job.NewID()), Program: "shop"},
		daily: schedule.Definition{Name: "daily", Timing: schedule.Timing{Spec: "@every 24h"}, CatchUp: 1},
	}
	r.daily.SetDraft(r.draft())
	return r
}

func (r *foreignRig) draft() *job.Job {
	j := (&job.Kind{Name: "work"}).NewDraft()
	j.ID, j.Args = job.NewID(), []byte("1")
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
	r.check(schedule.Set(ctx, r.DB, r.daily, txn.Actor{}))
	r.addLaterMember("schedule/daily", 1)
	_, err := new(timers.Records).Fire(ctx, r.Engine, 0)
	r.check(errors.Join(err, schedule.Pause(ctx, r.DB, "daily", true, txn.Actor{Name: "ada"}), schedule.Pause(ctx, r.DB, "daily", false, txn.Actor{})))
	r.check(schedule.NewDeclaration("shop", []schedule.Definition{r.daily}).Declare(ctx, r.DB, r.server))
	if s, err := schedule.Get(ctx, r.DB, "daily"); err != nil || s.Paused || s.ChangedBy != "" || s.LastRun == (uuid.UUID{}) {
		t.Errorf("got %+v, %v", s, err)
	}

	r.check(cluster.Publish(ctx, r.DB, []job.Kind{{Name: "work", Queue: "old"}}, uuid.UUID{}))
	r.addLaterMember("kind/work", 0)
	r.check(cluster.Publish(ctx, r.DB, []job.Kind{{Name: "work"}}, uuid.UUID{}))
	settled := r.read("kind/work").Version
	r.check(cluster.Publish(ctx, r.DB, []job.Kind{{Name: "work"}}, uuid.UUID{}))
	if k, err := cluster.Kind(ctx, r.DB, "work"); err != nil || k.Queue != "" || r.read("kind/work").Version != settled {
		t.Errorf("got %+v, %v, or it was written again unchanged", k, err)
	}

	r.check(cluster.PauseQueue(ctx, r.DB, "mail", true, txn.Actor{}))
	r.write(keyspace.PausedQueues, []byte(`{"mail":{"Since":1,`+laterMember+`}}`), 0)
	r.check(cluster.PauseQueue(ctx, r.DB, "video", true, txn.Actor{}))

	r.check(stats.AddTally(ctx, r.DB, stats.Tally{Failed: 1}))
	hours, err := r.ScanAll(ctx, keyspace.Throughput)
	r.check(err)
	r.addLaterMember(hours[0].Key, hours[0].Due)
	r.check(stats.AddTally(ctx, r.DB, stats.Tally{Failed: 1}))

	for _, key := range []string{"schedule/daily", "kind/work", keyspace.PausedQueues, hours[0].Key} {
		if value := r.read(key).Value; !bytes.Contains(value, []byte(laterMember)) {
			t.Errorf("%s has become %s", key, value)
		}
	}
}

func TestAGateKeepsALaterVersionsFields(t *testing.T) {
	r := newForeignRig(t)
	enqueue := func() []byte {
		j := r.draft()
		j.LimitKey, j.LimitN = "slot", 5
		_, err := r.Enqueue(t.Context(), []*job.Job{j})
		r.check(err)
		return r.read("limit/slot").Value
	}
	later := []byte{200, 2, 'x'}
	before := append(enqueue(), later...)
	r.write("limit/slot", before, 0)
	if after := enqueue(); bytes.Equal(after, before) || !bytes.HasSuffix(after, later) {
		t.Errorf("%x has become %x", before, after)
	}
}

func TestADamagedScheduleIsReplacedAndSaysSo(t *testing.T) {
	for _, damage := range []string{"", `{"Name":"daily","Sp`, `{"Paused":true,"Next":"soon"}`} {
		r, ctx := newForeignRig(t), t.Context()
		r.write("schedule/daily", []byte(damage), 0)
		r.write("server/other", []byte(damage), 0)
		r.check(schedule.NewDeclaration("shop", []schedule.Definition{r.daily}).Declare(ctx, r.DB, r.server))
		s, err := schedule.Get(ctx, r.DB, "daily")
		r.check(err)
		if s.Next == 0 || s.Paused || len(s.Skips) != 1 || !strings.Contains(s.Skips[0].Reason, "damaged") {
			t.Errorf("after %q: %+v", damage, s)
		}
	}
}

func TestDamagedAlertRecordsHoldUpNoFailure(t *testing.T) {
	r, ctx := newForeignRig(t), t.Context()
	r.write(keyspace.Alerts, []byte("["), 0)
	r.write("kind/page", []byte("{"), 0)
	j := r.draft()
	j.OnFailure = "page"
	_, err := r.Enqueue(ctx, []*job.Job{j})
	r.check(err)
	claim := func(kind string) []store.Job {
		_, claimed, err := r.Store.Exchange(ctx, store.Exchange{
			Want: []store.Want{{Queue: job.DefaultQueue, Kinds: []string{kind}, N: 1}}, Owner: job.NewID(), Now: store.TimeOf(time.Now()),
		})
		r.check(err)
		return claimed
	}
	r.check(r.Rescue(ctx, claim("work"), lifecycle.Fatal, "out of paper", 0))
	if len(claim("page")) != 1 {
		t.Error("the job's own alert was not raised")
	}
	r.check(r.SetAlert(ctx, "page", true))
	if list := string(r.read(keyspace.Alerts).Value); list != `["page"]` {
		t.Errorf("the list is %s", list)
	}
}
