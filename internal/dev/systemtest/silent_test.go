package systemtest

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

// silentInserts gives no answer to its first two inserts.
type silentInserts struct {
	store.Store
	calls atomic.Int32
}

func (s *silentInserts) Insert(ctx context.Context, jobs []store.Job) error {
	if s.calls.Add(1) > 2 {
		return s.Store.Insert(ctx, jobs)
	}
	<-ctx.Done()
	return errors.Join(ctx.Err(), store.ErrUnknown)
}

func TestASharedWriteEndsWithItsLastCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := errand.NewClient(&silentInserts{Store: memstore.New()})
		enqueue := func(limit time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			_, err := client.Enqueue(ctx, errand.Define[int]("n").With(1))
			return err
		}
		go func() { _ = enqueue(time.Second) }() // it only takes the writer
		synctest.Wait()
		if err := enqueue(2 * time.Second); !errors.Is(err, errand.ErrOutcomeUnknown) {
			t.Fatalf("the shared write returned %v", err)
		}
		if err := enqueue(5 * time.Second); err != nil {
			t.Errorf("the store is back, and Enqueue returned %v", err)
		}
		time.Sleep(time.Minute)
	})
}
