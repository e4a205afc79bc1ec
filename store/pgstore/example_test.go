package pgstore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store/pgstore"
)

func ExampleOpen() {
	ctx := context.Background()
	store, err := pgstore.Open(ctx, os.Getenv("DATABASE_URL"), pgstore.Schema("shop_jobs"))
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()

	if _, err := errand.NewClient(store).Enqueue(ctx, errand.Define[string]("greet").With("Ada")); err != nil {
		log.Panic(err)
	}
}

func ExampleTx() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	store, err := pgstore.OpenPool(ctx, pool, pgstore.Schema("shop_jobs"))
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	client := errand.NewClient(store)

	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		// The job commits with whatever else the program writes in tx.
		_, err := client.In(pgstore.Tx(tx)).Enqueue(ctx, errand.Define[string]("greet").With("Alan"))
		return err
	})
	if err != nil {
		log.Panic(err)
	}
}

// An example cannot skip, so those that need a server run from here.
func TestExamplesStoreTheirJobs(t *testing.T) {
	url := testserver.SharedPostgres(t).URL
	t.Setenv("DATABASE_URL", url)
	count := func() int {
		counts, err := errand.NewClient(teststore.Open(t, url+"&schema=shop_jobs")).Counts(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return counts.Total()
	}
	before := count()
	ExampleOpen()
	ExampleTx()
	if stored := count() - before; stored != 2 {
		t.Errorf("%d jobs are stored, want 2", stored)
	}
}

func ExampleMigrationSQL() {
	script, err := pgstore.MigrationSQL("jobs")
	if err != nil {
		log.Panic(err)
	}
	for line := range strings.Lines(script) {
		if rest, ok := strings.CutPrefix(line, "CREATE TABLE "); ok {
			fmt.Println(strings.Fields(rest)[0])
		}
	}
	// Output:
	// "jobs".errand_format
	// "jobs".errand_jobs
	// "jobs".errand_labels
	// "jobs".errand_records
	// "jobs".errand_counts
}
