// Quickstart runs jobs of all four types from errand.db in the current folder.
// Kill it midway and start it again, and it finishes the same jobs.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store/sqlitestore"
)

type Order struct{ Number int }

// A kind is a stable name and an argument type.
var (
	Pack       = errand.Define[Order]("pack")
	Invoice    = errand.Define[Order]("invoice")
	Ship       = errand.Define[Order]("ship")
	CheckStock = errand.Define[struct{}]("check-stock")
)

// lease is how long a server may be silent before it counts as dead. The default is 10 s.
const lease = 3 * time.Second

func main() {
	log.SetOutput(os.Stdout)
	log.SetFlags(log.Ltime)
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	store, err := sqlitestore.Open(ctx, "errand.db")
	if err != nil {
		return err
	}
	defer store.Close()
	client := errand.NewClient(store)
	if err := enqueueOrResume(ctx, client); err != nil {
		return err
	}

	server := errand.NewServer(client, errand.ServerConfig{Lease: lease})
	Pack.Handle(server, func(_ context.Context, o Order) error {
		log.Printf("fire-and-forget: packing order %d...", o.Number)
		time.Sleep(2500 * time.Millisecond)
		log.Printf("fire-and-forget: packed order %d", o.Number)
		return nil
	})
	Invoice.Handle(server, func(_ context.Context, o Order) error {
		log.Printf("delayed:         invoiced order %d", o.Number)
		return nil
	})
	Ship.Handle(server, func(_ context.Context, o Order) error {
		log.Printf("continuation:    shipped order %d, now that it is packed and invoiced", o.Number)
		return nil
	})
	CheckStock.Handle(server, func(context.Context, struct{}) error {
		log.Print("recurring:       checked the stock")
		return nil
	})

	// A real server runs until it gets a signal. This one stops when no job is left.
	working, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() {
		err := server.Run(working)
		stop()
		stopped <- err
	}()
	err = waitForAll(working, client)
	stop()
	return errors.Join(err, <-stopped)
}

func enqueue(ctx context.Context, client *errand.Client, order Order) error {
	// Recurring. Spec also takes cron text, such as "0 8 * * MON".
	err := client.SetSchedule(ctx, errand.Schedule{
		Name: "stock", Spec: "@every 1s", End: time.Now().Add(3500 * time.Millisecond),
		Request: CheckStock.With(struct{}{}),
	})
	if err != nil {
		return err
	}
	// Fire-and-forget.
	packed, err := client.Enqueue(ctx, Pack.With(order))
	if err != nil {
		return err
	}
	// Delayed.
	invoiced, err := client.Enqueue(ctx, Invoice.With(order, errand.Delay(4*time.Second)))
	if err != nil {
		return err
	}
	// Continuation.
	_, err = client.Enqueue(ctx, Ship.With(order, errand.After(packed, invoiced)))
	return err
}

var unfinished = errand.Filter{States: []errand.State{
	errand.Awaiting, errand.Scheduled, errand.Enqueued, errand.Running, errand.Retrying,
}}

func enqueueOrResume(ctx context.Context, client *errand.Client) error {
	left, err := client.Find(ctx, unfinished)
	if err != nil {
		return err
	}
	if len(left.Jobs) == 0 {
		log.Print("Starting a new round in errand.db. Try killing this process and running it again.")
		return enqueue(ctx, client, Order{Number: 42})
	}
	log.Print("Resuming the jobs that the last run left in errand.db.")
	for _, job := range left.Jobs {
		if job.State == errand.Running {
			log.Printf("%q was running. Its process might only be slow, so it restarts once that one's lease (%s) has run out.", job.Kind, lease)
		}
	}
	return nil
}

func waitForAll(ctx context.Context, client *errand.Client) error {
	for {
		left, err := client.Find(ctx, unfinished)
		if err != nil {
			return err
		}
		if len(left.Jobs) == 0 {
			log.Print("All jobs are done.")
			return nil
		}
		if _, err := client.Wait(ctx, left.Jobs[0].ID); err != nil {
			return err
		}
	}
}
