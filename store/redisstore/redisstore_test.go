package redisstore_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/storetest"
)

// The contract is tested with no more rights than the manual asks for.
func TestContract(t *testing.T) {
	t.Parallel()
	server, rules := testserver.StartRedis(t), documentedRules(t, "errand")
	storetest.Run(t, func(t *testing.T) store.Store {
		name := testserver.NewSchema()
		return open(t, addUser(t, server, name, strings.ReplaceAll(rules, "errand", name))+"?prefix="+name)
	})
	wantNothingDenied(t, server)
}

// startCluster returns a client of a one-node Cluster, and that node.
func startCluster(t *testing.T) (*redis.ClusterClient, *testserver.Redis) {
	server := testserver.StartRedis(t, "cluster-enabled=yes", "cluster-announce-ip=127.0.0.1")
	node := connect(t, server.RedisEndpoint)
	must(t, node.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	eventually(t, "the cluster", func() bool { return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.Addr}, Password: server.Password})
	t.Cleanup(func() { must(t, client.Close()) })
	return client, server
}

func TestContractOnACluster(t *testing.T) {
	t.Parallel()
	client, _ := startCluster(t)
	storetest.Run(t, func(t *testing.T) store.Store { return openClient(t, client) })
}

func TestContractWhenFull(t *testing.T) {
	server := testserver.StartRedis(t)
	storetest.RunFull(t, open(t, server.URL), func() {
		must(t, connect(t, server.RedisEndpoint).ConfigSet(t.Context(), "maxmemory", "1").Err())
	})
}

func TestHasNoTransactions(t *testing.T) {
	s, _, _ := openShared(t)
	_, err := s.In(store.CallerTx{})
	wantError(t, err, "cannot join a transaction")
}

func TestDeletedJobsAndRecordsLeaveNoKeys(t *testing.T) {
	s, client, keys := openShared(t)
	jobs := newJobs(60)
	for i := range jobs {
		jobs[i].Labels, jobs[i].Priority = []string{"a", "b"}, int32(i%3)
		if i%4 == 0 {
			jobs[i].State, jobs[i].Due = scheduled, now()
		}
	}
	must(t, s.Commit(t.Context(), store.Change{PutJobs: jobs, PutRecords: []store.Record{{Key: "a/1", Due: 1}, {Key: "b", Due: 1}}}))
	must(t, s.Commit(t.Context(), store.Change{PutJobs: ended(claim(t, s, 25)[:5], succeeded)}))
	records, err := s.Records(t.Context(), []string{"b"})
	must(t, err)
	must(t, s.Commit(t.Context(), store.Change{DeleteJobs: list(t, s, everyJob, false), DeleteRecords: records, DeletePrefixes: []string{"a/"}}))
	if left := client.Keys(t.Context(), keys+"*").Val(); !slices.Equal(left, []string{keys + "format"}) {
		t.Errorf("the keys left are %q", left)
	}
}

// A script reads only a few MiB, and the store asks again for the rest.
func TestLargeValuesArriveWhole(t *testing.T) {
	s, _, _ := openShared(t)
	value := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 200<<10) }
	jobs, keys := newJobs(40), make([]string, 40)
	var c store.Change
	for i := range jobs {
		jobs[i].Args, keys[i] = value(i), string(rune('A'+i))
		c.PutRecords = append(c.PutRecords, store.Record{Key: keys[i], Value: value(i), Due: 7})
	}
	insert(t, s, jobs)
	must(t, s.Commit(t.Context(), c))

	for _, got := range [][]store.Job{list(t, s, storetest.Jobs(store.Filter{Order: store.Oldest}), true), claim(t, s, 50)} {
		if !slices.EqualFunc(got, jobs, func(a, b store.Job) bool { return bytes.Equal(a.Args, b.Args) && bytes.Equal(a.Meta, b.Meta) }) {
			t.Error("the jobs read differ from those stored")
		}
	}
	byKey, keyErr := s.Records(t.Context(), keys)
	scanned, scanErr := s.Scan(t.Context(), "", "~", 50)
	due, dueErr := s.DueRecords(t.Context(), 7, 50)
	must(t, errors.Join(keyErr, scanErr, dueErr))
	for _, got := range [][]store.Record{byKey, scanned, due} {
		if !slices.EqualFunc(got, c.PutRecords, func(a, b store.Record) bool { return bytes.Equal(a.Value, b.Value) }) {
			t.Error("the records read differ from those stored")
		}
	}
}

func TestMoreLanesThanOneReadReturns(t *testing.T) {
	s, _, _ := openShared(t)
	kinds := numbered(2100)
	jobs := insert(t, s, newJobs(len(kinds), kinds...))
	lanes, err := s.Lanes(t.Context())
	must(t, err)
	listed := list(t, s, storetest.Jobs(store.Filter{Order: store.Oldest}), false)
	_, claimed, err := s.Exchange(t.Context(), exchange(nil, 10_000, kinds...))
	must(t, err)
	if len(lanes) != len(kinds) || !slices.Equal(ids(listed), ids(jobs)) || !slices.Equal(ids(claimed), ids(jobs)) {
		t.Errorf("got %d lanes, listed %d jobs and claimed %d; want %d of each, in order", len(lanes), len(listed), len(claimed), len(kinds))
	}
}

func TestRareStateInALargeLabelFillsOnePage(t *testing.T) {
	s, _, _ := openShared(t)
	var want []store.ID
	for range 8 {
		jobs := newJobs(1000)
		for i := range jobs[1:] {
			jobs[i+1].Labels = []string{"import"}
		}
		jobs[0].State, jobs[500].State = failed, failed
		want = append(want, jobs[500].ID)
		insert(t, s, jobs)
	}
	for _, order := range []store.Order{store.Oldest, store.Newest} {
		jobs, cursor, err := s.JobsByLabel(t.Context(), "import", store.Filter{States: []store.State{failed}, Order: order}, store.Page{Limit: 50})
		if err != nil || cursor != "" || !slices.Equal(ids(jobs), want) {
			t.Errorf("got %d jobs, the cursor %q and %v; want all %d", len(jobs), cursor, err, len(want))
		}
		slices.Reverse(want)
	}
}
