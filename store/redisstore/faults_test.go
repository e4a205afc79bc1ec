package redisstore_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/redisstore"
	"github.com/errand/errand/store/storetest"
)

// writes each add one job to those in the given state, on a store that has one Enqueued.
var writes = []struct {
	name  string
	state store.State
	do    func(*testing.T, store.Store) error
}{
	{"Insert", store.Enqueued, func(t *testing.T, s store.Store) error { return s.Insert(t.Context(), newJobs(1)) }},
	{"Commit", store.Enqueued, func(t *testing.T, s store.Store) error {
		return s.Commit(t.Context(), store.Change{PutJobs: newJobs(1)})
	}},
	{"Exchange", store.Running, func(t *testing.T, s store.Store) error {
		_, _, err := s.Exchange(t.Context(), exchange(nil, 1, mail.Kind))
		return err
	}},
}

func wantNotWritten(t *testing.T, err error, text string) {
	t.Helper()
	wantError(t, err, text)
	if errors.Is(err, store.ErrUnknown) {
		t.Errorf("a write that cannot have happened returned %v", err)
	}
}

func TestALostReplyIsUnknownAndNotSentAgain(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	for name, openAt := range map[string]func(*testing.T, testserver.RedisEndpoint) store.Store{
		"URL":    func(t *testing.T, at testserver.RedisEndpoint) store.Store { return open(t, at.StoreURL()) },
		"client": func(t *testing.T, at testserver.RedisEndpoint) store.Store { return openClient(t, connect(t, at)) },
		"cluster": func(t *testing.T, at testserver.RedisEndpoint) store.Store {
			client := redis.NewClusterClient(&redis.ClusterOptions{
				Password: at.Password,
				ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
					return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: at.Addr}}}}, nil
				},
			})
			t.Cleanup(func() { must(t, client.Close()) })
			return openClient(t, client)
		},
	} {
		for _, write := range writes {
			t.Run(name+"/"+write.name, func(t *testing.T) {
				proxy := testserver.StartProxy(t, server.Addr)
				s := openAt(t, server.Via(proxy.Addr))
				insert(t, s, newJobs(5))
				must(t, write.do(t, s)) // loads its script
				l := storetest.Jobs(store.Filter{States: []store.State{write.state}})
				before := len(list(t, s, l, false))

				proxy.DropReplies()
				if err := write.do(t, s); !errors.Is(err, store.ErrUnknown) {
					t.Fatalf("got %v; want ErrUnknown", err)
				}
				if added := len(list(t, s, l, false)) - before; added != 1 {
					t.Errorf("the write happened %d times", added)
				}
			})
		}
	}
}

func TestNothingIsWrittenWhileAClusterMovesTheSlot(t *testing.T) {
	t.Parallel()
	client, server := startCluster(t)
	ctx, target := t.Context(), testserver.StartRedisWith(t, server.Password, nil, "cluster-enabled=yes")
	from, to := connect(t, server.RedisEndpoint), connect(t, target.RedisEndpoint)
	host, port, _ := strings.Cut(target.Addr, ":")
	must(t, from.Do(ctx, "cluster", "meet", host, port, to.ConfigGet(ctx, "cluster-port").Val()["cluster-port"]).Err())
	fromID, toID := from.ClusterMyID(ctx).Val(), to.ClusterMyID(ctx).Val()
	eventually(t, "the nodes to meet", func() bool {
		return strings.Contains(from.ClusterNodes(ctx).Val(), toID) && strings.Contains(to.ClusterInfo(ctx).Val(), "cluster_state:ok")
	})
	s, err := redisstore.OpenClient(ctx, client)
	must(t, err)
	defer s.Close()
	jobs := insert(t, s, newJobs(3))

	slot := from.ClusterKeySlot(ctx, "{errand}").Val()
	must(t, to.Do(ctx, "cluster", "setslot", slot, "importing", fromID).Err())
	must(t, from.Do(ctx, "cluster", "setslot", slot, "migrating", toID).Err())
	for _, key := range from.Keys(ctx, "*").Val() {
		must(t, from.Do(ctx, "migrate", host, port, key, 0, 60_000, "auth", server.Password).Err())
		for _, write := range writes[1:] {
			wantNotWritten(t, write.do(t, s), "TRYAGAIN")
		}
		// An insert names its keys, so it goes to a node that has them all, if one does.
		more := newJobs(1)
		if err := s.Insert(ctx, more); err == nil {
			jobs = append(jobs, more...)
		} else {
			wantNotWritten(t, err, "TRYAGAIN")
		}
	}
	must(t, to.Do(ctx, "cluster", "setslot", slot, "node", toID).Err())
	must(t, from.Do(ctx, "cluster", "setslot", slot, "node", toID).Err())
	if got := claim(t, s, 20); !slices.Equal(ids(got), ids(jobs)) {
		t.Errorf("claimed %v; want %v", ids(got), ids(jobs))
	}
}

func TestRestart(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	s := open(t, server.URL+"?dialer_retries=1")
	kept := insert(t, s, newJobs(3))

	server.Kill()
	for _, write := range writes {
		wantNotWritten(t, write.do(t, s), "refused")
	}
	server.Start()
	eventually(t, "the store to reconnect", func() bool { return s.Insert(t.Context(), newJobs(1)) == nil })
	if got := claim(t, s, 3); !slices.Equal(ids(got), ids(kept)) {
		t.Errorf("claimed %v; want %v", ids(got), ids(kept))
	}
}

func TestScriptFlush(t *testing.T) {
	server := testserver.StartRedis(t)
	s, client := open(t, server.URL), connect(t, server.RedisEndpoint)
	for _, write := range writes {
		must(t, client.ScriptFlush(t.Context()).Err())
		must(t, write.do(t, s))
	}
	must(t, client.ScriptFlush(t.Context()).Err())
	if jobs := list(t, s, everyJob, false); len(jobs) != 2 {
		t.Errorf("listed %d jobs; want 2", len(jobs))
	}
}

func TestAFullRedisFinishesAndSweeps(t *testing.T) {
	server := testserver.StartRedis(t, "appendonly=no")
	s, client := open(t, server.URL+"?accept_data_loss=true"), connect(t, server.RedisEndpoint)
	jobs := newJobs(40)
	for i := range jobs {
		jobs[i].Args = bytes.Repeat([]byte("x"), 1<<20)
	}
	insert(t, s, jobs)
	must(t, client.ConfigSet(t.Context(), "maxmemory", "30mb").Err())

	wantNotWritten(t, s.Insert(t.Context(), newJobs(1)), "out of memory")
	wantNotWritten(t, s.Commit(t.Context(), store.Change{PutJobs: newJobs(1)}), "out of memory")
	warnings, err := open(t, server.URL).Check(t.Context())
	if err != nil || !strings.Contains(strings.Join(warnings, ""), "of its maxmemory") {
		t.Errorf("Check returned %q, %v", warnings, err)
	}

	done := ended(claim(t, s, 100), succeeded)
	followUp := newJobs(1)
	must(t, s.Commit(t.Context(), store.Change{PutJobs: append(followUp, done[0]), PutRecords: []store.Record{{Key: "heartbeat"}}}))
	refused, _, err := s.Exchange(t.Context(), store.Exchange{Put: done[1:]})
	must(t, err)
	swept := list(t, s, storetest.Jobs(store.Filter{States: []store.State{succeeded}}), false)
	if len(refused) > 0 || len(swept) != len(jobs) {
		t.Fatalf("%d jobs were refused and %d succeeded", len(refused), len(swept))
	}
	must(t, s.Commit(t.Context(), store.Change{DeleteJobs: swept}))
	insert(t, s, newJobs(1))
}

func TestAKeyOfTheWrongTypeStopsACommitBeforeItWrites(t *testing.T) {
	s, client, keys := openShared(t)
	must(t, client.Set(t.Context(), keys+"labels", "someone else's", 0).Err())
	jobs := newJobs(1)
	jobs[0].Labels = []string{"a"}
	wantNotWritten(t, s.Commit(t.Context(), store.Change{PutJobs: jobs}), keys+"labels holds a string")
	if stored := lookUp(t, s, ids(jobs)); len(stored) > 0 {
		t.Errorf("the commit stored %v", stored)
	}
	wantNotWritten(t, s.Insert(t.Context(), jobs), keys+"labels holds a string")
}

func TestDamagedJobs(t *testing.T) {
	damages := map[string]func(t *testing.T, client *redis.Client, keys, id string) error{
		"deleted": func(t *testing.T, client *redis.Client, keys, id string) error {
			return client.HDel(t.Context(), keys+"jobs", id).Err()
		},
		"deleted with its arguments": func(t *testing.T, client *redis.Client, keys, id string) error {
			return errors.Join(client.HDel(t.Context(), keys+"jobs", id).Err(), client.HDel(t.Context(), keys+"args", id).Err())
		},
		"arguments deleted": func(t *testing.T, client *redis.Client, keys, id string) error {
			return client.HDel(t.Context(), keys+"args", id).Err()
		},
		"short text": func(t *testing.T, client *redis.Client, keys, id string) error {
			return client.HSet(t.Context(), keys+"jobs", id, "oops").Err()
		},
		"long text": func(t *testing.T, client *redis.Client, keys, id string) error {
			return client.HSet(t.Context(), keys+"jobs", id, strings.Repeat("oops", 50)).Err()
		},
		"edited": func(t *testing.T, client *redis.Client, keys, id string) error {
			job := client.HGet(t.Context(), keys+"jobs", id).Val()
			return client.HSet(t.Context(), keys+"jobs", id, strings.Replace(job, "fifteen", "sixteen", 1)).Err()
		},
	}
	query := func(l storetest.Listing) func(*testing.T, store.Store) []store.Job {
		return func(t *testing.T, s store.Store) []store.Job { return list(t, s, l, true) }
	}
	for _, c := range []struct {
		name    string
		prepare func(*store.Job)
		read    func(*testing.T, store.Store) []store.Job
	}{
		{"claimed", func(*store.Job) {}, func(t *testing.T, s store.Store) []store.Job { return claim(t, s, 5) }},
		{"ranked", func(j *store.Job) { j.Priority = -7 }, query(storetest.Jobs(store.Filter{Order: store.Oldest}))},
		{"running", func(j *store.Job) { j.State, j.Owner = store.Running, owner }, func(t *testing.T, s store.Store) []store.Job {
			newestFirst := list(t, s, storetest.RunningJobs(owner), true)
			slices.Reverse(newestFirst)
			return newestFirst
		}},
		{"due", func(j *store.Job) { j.State, j.Due = scheduled, 12345 }, query(storetest.DueJobs(store.EndOfTime))},
		{"labelled", func(j *store.Job) { j.Labels = []string{"a"} }, query(storetest.JobsByLabel("a", store.Filter{Order: store.Oldest}))},
	} {
		for name, damage := range damages {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				s, client, keys := openShared(t)
				jobs := newJobs(3)
				for i := range jobs {
					c.prepare(&jobs[i])
				}
				insert(t, s, jobs)
				must(t, damage(t, client, keys, string(jobs[1].ID[:])))

				got := c.read(t, s)
				if !slices.Equal(ids(got), ids(jobs)) || got[0].Meta == nil || got[2].Meta == nil {
					t.Fatalf("read %+v", got)
				}
				bad, good := got[1], got[0]
				if bad.Meta != nil || bad.Lane != good.Lane || bad.State != good.State || bad.Owner != good.Owner ||
					bad.Priority != good.Priority || bad.Due != good.Due || bad.Changed != good.Changed || !slices.Equal(bad.Labels, good.Labels) {
					t.Fatalf("the damaged job is %+v beside %+v", bad, good)
				}

				refused, _, err := s.Exchange(t.Context(), store.Exchange{Put: ended(got, failed)})
				must(t, err)
				after := list(t, s, storetest.Jobs(store.Filter{States: []store.State{failed}, Order: store.Oldest}), true)
				if len(refused) > 0 || len(after) != 3 || !bytes.Equal(after[1].Meta, got[1].Meta) {
					t.Fatalf("%v were refused, and the failed jobs are %+v", refused, after)
				}
				must(t, s.Commit(t.Context(), store.Change{DeleteJobs: after}))
				if left := c.read(t, s); len(left) > 0 {
					t.Errorf("still read %+v", left)
				}
				if left := client.Keys(t.Context(), keys+"*").Val(); len(left) != 1 {
					t.Errorf("the keys left are %q", left)
				}
			})
		}
	}
}

func TestAJobDeletedByHandWhileItRunsIsFoundByID(t *testing.T) {
	s, client, keys := openShared(t)
	insert(t, s, newJobs(2))
	running := claim(t, s, 2)
	must(t, client.HDel(t.Context(), keys+"jobs", string(running[0].ID[:])).Err())
	refused, _, err := s.Exchange(t.Context(), store.Exchange{Put: ended(running, succeeded)})
	if err != nil || !slices.Equal(refused, ids(running[:1])) {
		t.Fatalf("Exchange refused %v, %v", refused, err)
	}
	got := lookUp(t, s, refused)
	if len(got) != 1 || got[0].Meta != nil || got[0].State != store.Running || got[0].Owner != owner {
		t.Fatalf("read %+v", got)
	}
	must(t, s.Commit(t.Context(), store.Change{DeleteJobs: got}))
}
