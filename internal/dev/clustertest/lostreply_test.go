//go:build unix

package clustertest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

type write string

const (
	insert    write = "insert"
	claim     write = "claim"
	finish    write = "finish"
	addJobs   write = "guarded insert"
	endOfJobs write = "guarded finish"
)

// deafStore makes the first write of one sort, and loses its reply.
type deafStore struct {
	store.Store
	to   write
	lost atomic.Bool
}

func (s *deafStore) reply(w write, err error) error {
	if err == nil && w == s.to && s.lost.CompareAndSwap(false, true) {
		return fmt.Errorf("the reply was lost: %w", store.ErrUnknown)
	}
	return err
}

func (s *deafStore) Insert(ctx context.Context, jobs []store.Job) error {
	return s.reply(insert, s.Store.Insert(ctx, jobs))
}

func (s *deafStore) Exchange(ctx context.Context, x store.Exchange) ([]store.ID, []store.Job, error) {
	refused, claimed, err := s.Store.Exchange(ctx, x)
	if len(claimed) > 0 {
		err = s.reply(claim, err)
	}
	if len(x.Put) > 0 {
		err = s.reply(finish, err)
	}
	if err != nil {
		return nil, nil, err
	}
	return refused, claimed, nil
}

func (s *deafStore) Commit(ctx context.Context, c store.Change) error {
	err := s.Store.Commit(ctx, c)
	if slices.ContainsFunc(c.PutJobs, func(j store.Job) bool { return j.Version == 0 }) {
		err = s.reply(addJobs, err)
	}
	if slices.ContainsFunc(c.PutJobs, func(j store.Job) bool { return j.State.Ended() }) {
		err = s.reply(endOfJobs, err)
	}
	return err
}

func TestLostReply(t *testing.T) {
	t.Parallel()
	for w, option := range map[write]errand.Option{
		insert: {}, claim: {}, finish: {}, addJobs: errand.Limit("key", 1), endOfJobs: errand.Limit("key", 1),
	} {
		t.Run(string(w), func(t *testing.T) {
			onStores(t, teststore.All, func(t *testing.T, c *cluster) {
				s := &deafStore{Store: c.Store(), to: w}
				c.Client = errand.NewClient(s)
				worker := c.embed(nodeConfig{Name: "worker", Workers: 2}, s)
				c.enqueueMany(5, quick.With(none{}, option, errand.AtMostOnce()))
				c.eventually("all jobs have succeeded", func() bool { return c.count(errand.Succeeded) == 5 })
				worker.stop()
				c.eachRanOnce(5)
				if !s.lost.Load() {
					t.Error("no reply was lost")
				}
			})
		})
	}
}

// A job enqueued through an idle server's own client is stored as already claimed.
func TestLostReplyToAnInsertOnTheServersOwnClient(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &deafStore{Store: memstore.New(), to: insert}
		c := clusterOn(t, s)
		var runs atomic.Int32
		server := errand.NewServer(c.Client, errand.ServerConfig{})
		quick.Handle(server, func(context.Context, none) error {
			runs.Add(1)
			return nil
		})
		c.serve(server)
		s.lost.Store(true) // the first job only warms the server up
		c.ends(c.enqueue(quick.With(none{})), errand.Succeeded)
		synctest.Wait()
		s.lost.Store(false)
		job := c.ends(c.enqueue(quick.With(none{}, errand.AtMostOnce())), errand.Succeeded)
		pass(time.Minute)
		handedBack := slices.ContainsFunc(job.History, func(e errand.Event) bool { return strings.Contains(e.Reason, "never reached") })
		if runs.Load() != 2 || c.count() != 2 || !handedBack {
			t.Errorf("%d runs of %d jobs, the second with the history %+v", runs.Load(), c.count(), job.History)
		}
	})
}

// Whichever requests are under way lose their replies, on real connections.
func TestLostRepliesOnTheWire(t *testing.T) {
	onStores(t, networked, func(t *testing.T, c *cluster) {
		const jobs = 24
		proxy, url := c.viaProxy()
		worker := c.spawn(nodeConfig{Name: "worker", URL: url})
		producer := errand.NewClient(teststore.Open(t, url))
		for i := range jobs {
			if i%3 == 1 {
				proxy.DropReplies()
			}
			request := quick.With(none{}, errand.IdempotencyKey(fmt.Sprint(i)))
			c.eventually("the job is stored", func() bool {
				_, err := producer.Enqueue(c.ctx, request)
				return err == nil
			})
			c.await(started, anyJob, 1+i/2)
		}
		c.eventually("all jobs have succeeded", func() bool { return c.count(errand.Succeeded) == jobs })
		worker.stop()
		c.eachRanOnce(jobs)
	})
}
