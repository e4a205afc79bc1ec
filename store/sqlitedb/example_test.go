package sqlitedb_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/errand/errand"
	"github.com/errand/errand/store/sqlitedb"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	// The program's own pool, from any driver. These parameters are modernc.org/sqlite's.
	db, err := sql.Open("sqlite", filepath.Join(dir, "app.db")+"?_pragma=journal_mode(WAL)&_txlock=immediate")
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	store, err := sqlitedb.Open(ctx, db)
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	client := errand.NewClient(store)

	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		log.Panic(err)
	}
	id, err := client.In(sqlitedb.Tx(tx)).Enqueue(ctx, errand.Define[string]("greet").With("Ada"))
	if err != nil {
		log.Panic(err)
	}
	if err := tx.Commit(); err != nil {
		log.Panic(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(job.Kind, job.State)
	// Output: greet enqueued
}
