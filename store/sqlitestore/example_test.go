package sqlitestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/errand/errand"
	"github.com/errand/errand/store/sqlitestore"
)

func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	for range 2 { // jobs outlast the store's closing
		store, err := sqlitestore.Open(ctx, filepath.Join(dir, "errand.db"))
		if err != nil {
			log.Panic(err)
		}
		client := errand.NewClient(store)
		if _, err := client.Enqueue(ctx, errand.Define[string]("greet").With("Ada")); err != nil {
			log.Panic(err)
		}
		counts, err := client.Counts(ctx)
		if err != nil {
			log.Panic(err)
		}
		fmt.Println("jobs:", counts.Total())
		if err := store.Close(); err != nil {
			log.Panic(err)
		}
	}
	// Output:
	// jobs: 1
	// jobs: 2
}

func ExampleStore_Backup() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	store, err := sqlitestore.Open(ctx, filepath.Join(dir, "errand.db"))
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	id, err := errand.NewClient(store).Enqueue(ctx, errand.Define[string]("greet").With("Ada"))
	if err != nil {
		log.Panic(err)
	}

	if err := store.Backup(ctx, filepath.Join(dir, "copy.db")); err != nil {
		log.Panic(err)
	}
	backup, err := sqlitestore.Open(ctx, filepath.Join(dir, "copy.db"), sqlitestore.MustExist())
	if err != nil {
		log.Panic(err)
	}
	defer backup.Close()
	job, err := errand.NewClient(backup).Job(ctx, id)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(job.Kind, job.State)
	// Output: greet enqueued
}
