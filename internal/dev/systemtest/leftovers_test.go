package systemtest

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/store/pgstore"
	"github.com/errand/errand/store/redisstore"
	"github.com/errand/errand/store/sqlitestore"
)

func TestNothingIsLeftOnceAMixedLoadIsSwept(t *testing.T) {
	busy := errand.Define[int]("busy")
	tellStory(t, func(s *story) {
		client := s.Client
		testrig.Handle(s.Rig, busy, func(ctx context.Context, _ int) error {
			errand.Logger(ctx).Info(strings.Repeat("log ", 1000))
			return errand.DoStep(ctx, "grow", func(ctx context.Context) error {
				_, err := client.Enqueue(ctx, chore.With("late", errand.InBatch(errand.Current(ctx).Batch)))
				return err
			})
		})
		s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "@every 1h", Request: chore.With("tick")}))
		for i := range 3 {
			key := fmt.Sprint("key", i)
			batch := errand.NewBatch(key)
			batch.Add(chore.With("second", errand.After(batch.Add(busy.With(i, errand.Queue(key))))))
			id := s.addBatch(batch)
			var requests []errand.Request
			for _, option := range []errand.Option{
				errand.After(id), errand.AfterFailure(id), errand.Priority(i), errand.Tags(key), errand.Delay(time.Minute), errand.Keep(time.Hour),
				errand.Unique(key), errand.UniqueFor(key+"for", time.Hour), errand.Debounce(key, time.Minute), errand.IdempotencyKey(key),
			} {
				requests = append(requests, chore.With(strings.Repeat("x", 1000*i), option))
			}
			for range 20 { // more than a page of a line
				requests = append(requests, chore.With("gated", errand.Limit(key, 2), errand.Rate(key, 10, time.Minute)))
			}
			s.Check(s.Cancel(s.Ctx, s.AddAll(requests)[len(requests)-1]))
			s.Add("skipped", errand.After(s.Add("fail")))
		}
		s.WorkWith(errand.ServerConfig{})
		s.Jump(2 * time.Hour)
		s.WorkWith(errand.ServerConfig{})
		s.Check(s.DeleteSchedule(s.Ctx, "n"))
		_, err := s.DeleteWhere(s.Ctx, errand.Filter{States: []errand.State{errand.Failed}})
		s.Check(err)

		s.Eventually("all jobs and statistics have expired", func() bool {
			s.Jump(40 * 24 * time.Hour)
			s.WorkWith(errand.ServerConfig{})
			return s.Total() == 0 && s.Records("expiring/") == 0
		})
		records, err := s.Base.Scan(s.Ctx, "", "\xff", 100)
		s.Check(err)
		var keys []string
		for _, r := range records {
			keys = append(keys, r.Key)
		}
		s.Same("records", keys, []string{"clock", "declarations", "kind/busy", "kind/chore", "servers"})
		s.checkInsideOfStore(len(keys))
	})
}

// checkInsideOfStore looks past the contract, at a store with no jobs and a few records.
func (s *story) checkInsideOfStore(records int) {
	got, want := map[string]int{}, map[string]int{}
	count := func(name string, n int, err error) {
		s.Check(err)
		if n != 0 {
			got[name] = n
		}
	}
	var n int
	switch base := s.Base.(type) {
	case *sqlitestore.Store:
		var tables string
		s.Check(base.DB().QueryRow(`SELECT group_concat(name, ' ') FROM sqlite_schema WHERE type = 'table'`).Scan(&tables))
		for table := range strings.FieldsSeq(tables) {
			err := base.DB().QueryRow("SELECT count(*) FROM " + table).Scan(&n)
			count(table, n, err)
		}
		want = map[string]int{"errand_store": 1, "errand_records": records}
	case *pgstore.Store:
		address, schema := s.splitURL("schema")
		conn, err := pgx.Connect(s.Ctx, address)
		s.Check(err)
		defer conn.Close(s.Ctx)
		var tables []string
		s.Check(conn.QueryRow(s.Ctx, `SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = $1`, schema).Scan(&tables))
		for _, table := range tables {
			err := conn.QueryRow(s.Ctx, "SELECT count(*) FROM "+pgx.Identifier{schema, table}.Sanitize()).Scan(&n)
			count(table, n, err)
		}
		// Changes of the counts are summed up only once there are over a hundred.
		s.Eventually("the counts are folded", func() bool {
			s.Check(conn.QueryRow(s.Ctx, "SELECT count(*) FROM "+pgx.Identifier{schema, "errand_counts"}.Sanitize()).Scan(&n))
			return s.Total() == 0 && n <= 200
		})
		delete(got, "errand_counts")
		want = map[string]int{"errand_format": 1, "errand_records": records}
	case *redisstore.Store:
		address, prefix := s.splitURL("prefix")
		options, err := redis.ParseURL(address)
		s.Check(err)
		raw := redis.NewClient(options)
		defer raw.Close()
		for _, key := range raw.Keys(s.Ctx, "{"+prefix+"}:*").Val() {
			_, name, _ := strings.Cut(key, ":")
			got[name] = int(max(raw.HLen(s.Ctx, key).Val(), raw.ZCard(s.Ctx, key).Val()))
		}
		want = map[string]int{"format": 2, "records:heads": records, "records:values": records, "records:keys": records}
	}
	s.Same("rows and entries", got, want)
}

// splitURL returns the URL of the store's server, and the parameter that names the store.
func (s *story) splitURL(parameter string) (address, value string) {
	u, err := url.Parse(s.URL)
	s.Check(err)
	query := u.Query()
	value = query.Get(parameter)
	query.Del(parameter)
	u.RawQuery = query.Encode()
	return u.String(), value
}
