//go:build unix

package clustertest

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

// outrun is the store of a distant server, which loses every race for one limit.
type outrun struct {
	store.Store
	losing atomic.Bool
}

func (s *outrun) Commit(ctx context.Context, c store.Change) error {
	if s.losing.Load() && slices.ContainsFunc(slices.Concat(c.PutRecords, c.DeleteRecords), func(r store.Record) bool {
		return strings.HasSuffix(r.Key, "/busy")
	}) {
		time.Sleep(300 * time.Millisecond)
		return store.ErrConflict
	}
	return s.Store.Commit(ctx, c)
}

func TestOutcomesDoNotWaitForAnotherJobsBusyLimit(t *testing.T) {
	t.Parallel()
	const each = 20
	c := clusterOn(t, memstore.New())
	s := &outrun{Store: c.Store()}
	var busy, others []errand.ID
	for range each {
		busy = append(busy, c.enqueue(held.With(none{}, errand.Limit("busy", each))))
		others = append(others, c.enqueue(held.With(none{}, errand.Limit("quiet", each))))
	}
	worker := c.embed(nodeConfig{Name: "worker", Lease: shortLease}, s)
	c.await(started, anyJob, 2*each)

	s.losing.Store(true)
	worker.do(release)
	c.allSucceed(others)
	s.losing.Store(false)
	c.allSucceed(busy)
}
