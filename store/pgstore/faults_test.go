package pgstore_test

import (
	"errors"
	"testing"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/pgstore"
)

func TestLostReply(t *testing.T) {
	pg, schema := testserver.SharedPostgres(t), pgstore.Schema(testserver.NewSchema())
	proxy := testserver.StartProxy(t, pg.Addr)
	s := open(t, pg.Via(proxy.Addr).URL, schema)

	// On a slow machine the lost reply may be that of a ping, and then the write succeeds.
	var err error
	sent := 0
	for ; err == nil; sent += 2 {
		fill(t, s, 1, 1, mail.Kind)
		proxy.DropReplies()
		err = s.Insert(t.Context(), []store.Job{newJob(mail)})
	}
	if !errors.Is(err, store.ErrUnknown) {
		t.Fatalf("an unanswered write returned %v", err)
	}
	wantCount(t, s, store.Enqueued, sent)

	proxy.DropReplies()
	wantCount(t, s, store.Enqueued, sent) // a read is simply repeated
}

func TestRestart(t *testing.T) {
	t.Parallel()
	pg := testserver.StartPostgres(t, "synchronous_commit=off")
	s := open(t, pg.URL)
	fill(t, s, 2, 1, mail.Kind)

	pg.Stop()
	err := s.Insert(t.Context(), []store.Job{newJob(mail)})
	wantError(t, err, "cannot reach")
	if errors.Is(err, store.ErrUnknown) {
		t.Errorf("a write to a stopped server is in doubt: %v", err)
	}
	pg.Start()
	fill(t, s, 2, 1, mail.Kind)
	claim(t, s, 1, mail.Kind)

	pg.Kill()
	pg.Start()
	wantCount(t, s, store.Running, 1)
	if claimed := claim(t, s, 10, mail.Kind); len(claimed) != 3 {
		t.Errorf("claimed %d jobs after the crash; want 3", len(claimed))
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	pg, schema := testserver.SharedPostgres(t), testserver.NewSchema()
	s := open(t, pg.URL, pgstore.Schema(schema))
	fill(t, s, 2, 2, mail.Kind)
	x := exchange(finished(claim(t, s, 1, mail.Kind)), 1, mail.Kind)
	execute(t, pg.URL, `SET search_path = `+schema+`;
		CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER at_claim AFTER UPDATE ON errand_jobs FOR EACH ROW WHEN (NEW.claimer IS NOT NULL) EXECUTE FUNCTION fail()`)
	_, _, err := s.Exchange(t.Context(), x)
	wantError(t, err, "disk_full")
	if errors.Is(err, store.ErrUnknown) {
		t.Errorf("a refused write is in doubt: %v", err)
	}

	execute(t, pg.URL, "DROP FUNCTION "+schema+".fail CASCADE")
	if refused, claimed, err := s.Exchange(t.Context(), x); err != nil || len(refused) != 0 || len(claimed) != 1 {
		t.Errorf("the second try refused %d and claimed %d: %v", len(refused), len(claimed), err)
	}
}
