package schedule

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

// counting counts the bytes of the records that are read.
type counting struct {
	store.Store
	bytes int
}

func (s *counting) count(records []store.Record, err error) ([]store.Record, error) {
	for _, r := range records {
		s.bytes += len(r.Value)
	}
	return records, err
}

func (s *counting) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	return s.count(s.Store.Records(ctx, keys))
}

func (s *counting) Scan(ctx context.Context, from, to string, limit int) ([]store.Record, error) {
	return s.count(s.Store.Scan(ctx, from, to, limit))
}

func TestAJoinReadsNothingUnchanged(t *testing.T) {
	ctx, s := t.Context(), &counting{Store: memstore.New()}
	db := txn.New(s)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// join registers a server that declares n schedules, and returns its call to declare them.
	started := store.Time(0)
	join := func(program string, n int) (declare func()) {
		definitions := make([]Definition, n)
		for i := range definitions {
			definitions[i] = Definition{Name: fmt.Sprint(program, i), Timing: Timing{Spec: "@daily"}}
		}
		started++
		d := NewDeclaration(program, definitions)
		self := &cluster.Server{ID: uuid.UUID(job.NewID()), Program: program, Started: started, Declares: d.Digest}
		check(cluster.Register(ctx, db, self, new(cluster.Heartbeat)))
		return func() { check(d.Declare(ctx, db, self)) }
	}
	wantStored := func(n int) {
		t.Helper()
		if all, err := All(ctx, db); err != nil || len(all) != n {
			t.Fatalf("%d schedules are stored, %v; want %d", len(all), err, n)
		}
	}
	shop, mail := join("shop", 2500), join("mail", 1200)
	for _, declare := range []func(){shop, mail, shop} {
		declare()
	}
	wantStored(3700)

	// The other program reads the names in this one once, when that first starts after it.
	join("shop", 2500)()
	mail()
	s.bytes = 0
	for _, declare := range []func(){join("shop", 2500), shop, mail} {
		declare()
	}
	if s.bytes > 5000 {
		t.Errorf("a join read %d bytes", s.bytes)
	}

	check(Delete(ctx, db, "shop7", txn.Actor{}))
	shop()
	wantStored(3700)
}
