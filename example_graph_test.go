package errand_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store/memstore"
)

func ExampleNewBatch() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	say := errand.Define[string]("say")

	b := errand.NewBatch("import")
	fetch := b.Add(say.With("fetch"))
	b.Add(say.With("parse", errand.After(fetch)))
	id, err := client.EnqueueBatch(ctx, b)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := client.Enqueue(ctx, say.With("report", errand.After(id))); err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	say.Handle(server, func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	batch, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(batch.State, batch.Members.Succeeded, "of", batch.Members.Total)
	// Output:
	// fetch
	// parse
	// report
	// succeeded 2 of 2
}

func ExampleInBatch() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	crawl := errand.Define[int]("crawl")

	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	crawl.Handle(server, func(ctx context.Context, page int) error {
		fmt.Println("page", page)
		if page == 3 {
			return nil
		}
		// The key keeps a retry of this job from adding the page twice.
		batch := errand.Current(ctx).Batch
		key := errand.IdempotencyKey(fmt.Sprint(batch, "/", page+1))
		_, err := client.Enqueue(ctx, crawl.With(page+1, errand.InBatch(batch), key))
		return err
	})

	b := errand.NewBatch("site")
	b.Add(crawl.With(1))
	if _, err := client.EnqueueBatch(ctx, b); err != nil {
		log.Fatal(err)
	}
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// page 1
	// page 2
	// page 3
}

func ExampleUnique() {
	client := errand.NewClient(memstore.New())
	syncAccount := errand.Define[int]("sync-account")

	for range 2 {
		var duplicate bool
		request := syncAccount.With(42, errand.Unique("42"), errand.ReportDuplicate(&duplicate))
		if _, err := client.Enqueue(context.Background(), request); err != nil {
			log.Fatal(err)
		}
		fmt.Println("duplicate:", duplicate)
	}
	// Output:
	// duplicate: false
	// duplicate: true
}

func ExampleDebounce() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	index := errand.Define[string]("index")

	var id errand.ID
	for _, text := range []string{"H", "Hel", "Hello"} {
		var err error
		if id, err = client.Enqueue(ctx, index.With(text, errand.Debounce("note-7", time.Minute))); err != nil {
			log.Fatal(err)
		}
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.State, string(job.Args))
	// Output: scheduled "Hello"
}

func ExampleLimit() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	export := errand.Define[string]("export")

	for _, tenant := range []string{"north", "north", "south"} {
		id, err := client.Enqueue(ctx, export.With(tenant, errand.Limit("export:"+tenant, 1)))
		if err != nil {
			log.Fatal(err)
		}
		job, err := client.Job(ctx, id)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(tenant, job.State)
	}
	// Output:
	// north enqueued
	// north throttled
	// south enqueued
}

func ExampleRate() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	geocode := errand.Define[string]("geocode", errand.Rate("maps", 2, time.Minute))

	ids, err := client.EnqueueMany(ctx, []errand.Request{geocode.With("Oslo"), geocode.With("Lima"), geocode.With("Pune")})
	if err != nil {
		log.Fatal(err)
	}
	third, err := client.Job(ctx, ids[2])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(third.WaitingFor)
	// Output: its turn under the rate "maps" (2 in 1m0s)
}

func ExampleStep() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	order := errand.Define[int]("order", errand.Backoff(0, 0))

	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	order.Handle(server, func(ctx context.Context, cents int) error {
		receipt, err := errand.Step(ctx, "charge", func(context.Context) (string, error) {
			fmt.Println("charging", cents)
			return "R-1", nil
		})
		if err != nil {
			return err
		}
		return errand.DoStep(ctx, "ship", func(ctx context.Context) error {
			fmt.Println("shipping", receipt)
			if errand.Current(ctx).Attempt == 1 {
				return errors.New("no van")
			}
			return nil
		})
	})

	if _, err := client.Enqueue(ctx, order.With(499)); err != nil {
		log.Fatal(err)
	}
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// charging 499
	// shipping R-1
	// shipping R-1
}
