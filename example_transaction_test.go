package errand_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/errand/errand"
	"github.com/errand/errand/store/sqlitestore"
)

func ExampleClient_In() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	store, err := sqlitestore.Open(ctx, filepath.Join(dir, "app.db"))
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	client := errand.NewClient(store)
	welcome := errand.Define[string]("welcome")

	signUp := func(name string) error {
		tx, err := store.DB().BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if _, err := client.In(sqlitestore.Tx(tx)).Enqueue(ctx, welcome.With(name)); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, "INSERT INTO users VALUES (?)", name); err != nil {
			return err
		}
		return tx.Commit()
	}

	if _, err := store.DB().ExecContext(ctx, "CREATE TABLE users (name TEXT PRIMARY KEY)"); err != nil {
		log.Panic(err)
	}
	fmt.Println("signed up:", signUp("ada") == nil, signUp("ada") == nil)
	counts, err := client.Counts(ctx)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("jobs:", counts.Total())
	// Output:
	// signed up: true false
	// jobs: 1
}

func ExampleClient_Complete() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	store, err := sqlitestore.Open(ctx, filepath.Join(dir, "app.db"))
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	if _, err := store.DB().ExecContext(ctx, "CREATE TABLE ledger (cents INTEGER)"); err != nil {
		log.Panic(err)
	}
	client := errand.NewClient(store)
	credit := errand.Define[int]("credit")

	server := errand.NewServer(client, errand.ServerConfig{})
	credit.Handle(server, func(ctx context.Context, cents int) error {
		tx, err := store.DB().BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if _, err := tx.ExecContext(ctx, "INSERT INTO ledger VALUES (?)", cents); err != nil {
			return err
		}
		if err := client.In(sqlitestore.Tx(tx)).Complete(ctx); err != nil {
			return err
		}
		return tx.Commit() // the row and the job's success, or neither
	})

	if _, err := client.Enqueue(ctx, credit.With(499)); err != nil {
		log.Panic(err)
	}
	if err := server.Drain(ctx); err != nil {
		log.Panic(err)
	}
	var balance int
	if err := store.DB().QueryRowContext(ctx, "SELECT sum(cents) FROM ledger").Scan(&balance); err != nil {
		log.Panic(err)
	}
	fmt.Println(balance)
	// Output: 499
}
