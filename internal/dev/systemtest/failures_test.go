package systemtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/intercept"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

var failsWith = errand.Define[string]("fails-with", errand.Retries(0))

// failAll has a job fail with each text.
func (r *story) failAll(texts []string, options ...errand.Option) {
	r.T.Helper()
	var requests []errand.Request
	for _, text := range texts {
		requests = append(requests, failsWith.With(text, options...))
	}
	_, err := r.EnqueueMany(r.Ctx, requests)
	r.Check(err)
	server := r.BareServer(errand.ServerConfig{})
	failsWith.Handle(server, func(_ context.Context, text string) error { return errors.New(text) })
	r.Check(server.Drain(r.Ctx))
}

func (r *story) groupsAre(f errand.Filter, want string) []errand.FailureGroup {
	r.T.Helper()
	groups, err := r.Failures(r.Ctx, f)
	r.Check(err)
	var got []string
	for _, g := range groups {
		got = append(got, fmt.Sprintf("%d %s %s", g.Count, g.State, g.Error[:3]))
	}
	if strings.Join(got, ", ") != want {
		r.T.Fatalf("the groups are %q, want %s", got, want)
	}
	return groups
}

func TestFailuresAreCountedCompletely(t *testing.T) {
	tellStory(t, func(r *story) {
		var texts []string
		for i := range 1100 {
			texts = append(texts, fmt.Sprintf("401 for user %d", i%2))
		}
		r.failAll(append(texts, "503 for user 0"))
		r.failAll([]string{"503 for user 1", "503 for user 2"}, errand.Retries(1), errand.Backoff(time.Hour, time.Hour), errand.Queue("slow"))
		groups := r.groupsAre(errand.Filter{}, "1100 failed 401, 2 retrying 503, 1 failed 503")
		if v := groups[0].Variants; len(v) != 2 || v[0].Count != 550 || r.MustJob(v[1].Example).Error != v[1].Error {
			r.T.Errorf("the variants are %+v", v)
		}
		r.groupsAre(errand.Filter{Kinds: []string{"other"}}, "")
		r.groupsAre(errand.Filter{Queues: []string{"slow"}}, "2 retrying 503")
		r.groupsAre(errand.Filter{States: []errand.State{errand.Failed}, Text: "user 0"}, "550 failed 401, 1 failed 503")
		if _, err := r.Failures(r.Ctx, errand.Filter{States: []errand.State{errand.Running}}); !errors.Is(err, errand.ErrInvalid) {
			r.T.Errorf("grouping running jobs: %v", err)
		}
		_, err := r.DeleteWhere(r.Ctx, errand.Filter{Group: groups[1].ID})
		r.Check(err)
		r.groupsAre(errand.Filter{}, "1100 failed 401")
	})
}

// jobReads counts the jobs that queries return.
type jobReads struct {
	store.Store
	n atomic.Int64
}

func newJobReads(inner store.Store) *jobReads {
	s := new(jobReads)
	s.Store = intercept.JobReads(inner, func(ctx context.Context, read intercept.Read) ([]store.Job, error) {
		jobs, err := read(ctx)
		s.n.Add(int64(len(jobs)))
		return jobs, err
	})
	return s
}

func TestGroupingAgainReadsOnlyNewFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := newJobReads(memstore.New())
		r := &story{testrig.On(t.Context(), t, reads)}
		r.failAll(slices.Repeat([]string{"old"}, 300))
		time.Sleep(time.Minute)
		old := r.groupsAre(errand.Filter{}, "300 failed old")[0]
		r.failAll([]string{"new", "new", "old"})
		for range 2 {
			reads.n.Store(0)
			r.groupsAre(errand.Filter{}, "301 failed old, 2 failed new")
			if n := reads.n.Load(); n != 3 {
				t.Errorf("it read %d jobs, want the 3 new ones", n)
			}
			time.Sleep(time.Minute)
		}
		// The total stays the same, but the groups do not.
		r.Check(r.Delete(r.Ctx, old.Example))
		r.failAll([]string{"new"})
		r.groupsAre(errand.Filter{}, "300 failed old, 3 failed new")
	})
}

func TestARunningJobSaysThatItsServerIsGone(t *testing.T) {
	tellStory(t, func(r *story) {
		engine, server := lifecycle.New(r.Store()), job.NewID()
		plain, sole := r.MustEnqueue(failsWith.With("")), r.MustEnqueue(failsWith.With("", errand.Limit("one", 1), errand.AtMostOnce()))
		now, err := engine.Now(r.Ctx)
		r.Check(err)
		beat := func(at store.Time) {
			id := uuid.UUID(server)
			r.Check(cluster.Register(r.Ctx, engine.DB, &cluster.Server{ID: id}, &cluster.Heartbeat{ID: id, At: at, Lease: time.Hour}))
		}
		expect := func(stranded int, waits map[errand.ID]string) {
			r.T.Helper()
			page, err := r.Find(r.Ctx, errand.Filter{States: []errand.State{errand.Running}})
			r.Check(err)
			for _, j := range append(page.Jobs, r.MustJob(plain), r.MustJob(sole)) {
				if want := waits[j.ID]; !strings.Contains(j.WaitingFor, want) || want == "" && j.WaitingFor != "" {
					r.T.Errorf("a job waits for %q, want %q", j.WaitingFor, want)
				}
			}
			if n, err := cluster.CountStranded(r.Ctx, engine.DB); err != nil || n != stranded {
				r.T.Errorf("%d jobs are stranded, want %d: %v", n, stranded, err)
			}
		}
		beat(now)
		_, _, err = r.Store().Exchange(r.Ctx, store.Exchange{Want: []store.Want{{Queue: "default", Kinds: []string{"fails-with"}, N: 2}}, Owner: server, Now: now})
		r.Check(err)
		expect(0, nil)
		beat(now.Add(-2 * time.Hour))
		expect(2, map[errand.ID]string{plain: "stopped answering", sole: "stopped answering"})
		pulse, err := r.Store().Records(r.Ctx, []string{cluster.HeartbeatKey(server)})
		r.Check(err)
		r.Check(cluster.Unregister(r.Ctx, engine.DB, server, pulse[0].Version))
		expect(2, map[errand.ID]string{plain: "stopped answering", sole: "its lost server to come back, until about 2"})
	})
}

func TestRequeueWithOtherArguments(t *testing.T) {
	type payment struct {
		Amount int64
		Note   string
		Card   string `errand:"secret"`
	}
	pay := errand.Define[payment]("pay", errand.Retries(0))
	tellStory(t, func(r *story) {
		id := r.MustEnqueue(pay.With(payment{Amount: -1, Card: "4242"}, errand.Queue("money"), errand.Unique("once")))
		if _, err := r.RequeueWith(r.Ctx, id, json.RawMessage(`{}`)); !errors.Is(err, errand.ErrState) {
			r.T.Errorf("copying a job that has not ended: %v", err)
		}
		server := r.BareServer(errand.ServerConfig{})
		pay.Handle(server, func(_ context.Context, p payment) error {
			if p != (payment{Amount: 1970670598291982291, Card: "4242"}) {
				return errors.New("declined")
			}
			return nil
		})
		r.Run(server)
		failed := r.Ends(id, errand.Failed)
		for _, bad := range []string{``, `{`, `{"Amount": "1"}`, `{"Amuont": 1}`, `{"Note": "********"}`} {
			if _, err := r.RequeueWith(r.Ctx, id, json.RawMessage(bad)); !errors.Is(err, errand.ErrInvalid) || strings.Contains(err.Error(), "4242") {
				r.T.Errorf("with %s: %v", bad, err)
			}
		}
		edited := json.RawMessage(strings.Replace(string(failed.MaskedArgs()), "-1", "1970670598291982291", 1))
		run, err := r.IfUnchanged(failed.Version).RequeueWith(r.Ctx, id, edited)
		r.Check(err)
		if j := r.Ends(run, errand.Succeeded); j.CopyOf != id || j.Queue != "money" || string(j.MaskedArgs()) != string(edited) {
			r.T.Errorf("the copy is %+v", j)
		}
		if j := r.MustJob(id); j.State != errand.Failed || !strings.Contains(j.History[len(j.History)-1].Reason, run.String()) {
			r.T.Errorf("the original is %+v", j)
		}
		if _, err := r.IfUnchanged(failed.Version).RequeueWith(r.Ctx, id, edited); !errors.Is(err, errand.ErrState) {
			r.T.Errorf("a second time on the same version: %v", err)
		}
	})
}
