package errand_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store/memstore"
)

func Example() {
	type Welcome struct{ UserID int64 }
	sendWelcome := errand.Define[Welcome]("send-welcome", errand.Retries(5))

	ctx := context.Background()
	client := errand.NewClient(memstore.New()) // sqlitestore, pgstore and redisstore outlast the process
	if _, err := client.Enqueue(ctx, sendWelcome.With(Welcome{UserID: 42})); err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{})
	sendWelcome.Handle(server, func(_ context.Context, w Welcome) error {
		fmt.Println("welcome, user", w.UserID)
		return nil
	})
	// Drain returns when nothing is due. Run would go on until ctx ends.
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: welcome, user 42
}

func ExampleClient_EnqueueMany() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	resize := errand.Define[string]("resize")

	_, err := client.EnqueueMany(ctx, []errand.Request{resize.With("a.png"), resize.With("b.png", errand.Retries(-1))})
	fmt.Println("refused:", errors.Is(err, errand.ErrInvalid))

	if _, err := client.EnqueueMany(ctx, []errand.Request{resize.With("a.png"), resize.With("b.png")}); err != nil {
		log.Fatal(err)
	}
	counts, err := client.Counts(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("stored:", counts.Total())
	// Output:
	// refused: true
	// stored: 2
}

func ExampleDelay() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	remind := errand.Define[string]("remind")

	id, err := client.Enqueue(ctx, remind.With("trial ends", errand.Delay(48*time.Hour)))
	if err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.State, "to run in", time.Until(job.RunAt).Round(time.Hour))
	// Output: scheduled to run in 48h0m0s
}

func ExampleAt() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	publish := errand.Define[string]("publish")

	id, err := client.Enqueue(ctx, publish.With("time capsule", errand.At(time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC))))
	if err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.State, job.RunAt.UTC())
	// Output: scheduled 2100-01-01 00:00:00 +0000 UTC
}

func ExampleAfter() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	step := errand.Define[string]("step")

	build, err := client.Enqueue(ctx, step.With("build"))
	if err != nil {
		log.Fatal(err)
	}
	children, err := client.EnqueueMany(ctx, []errand.Request{
		step.With("ship", errand.After(build)),
		step.With("warn", errand.AfterFailure(build)),
		step.With("tidy", errand.AfterEnd(build)),
	})
	if err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{})
	step.Handle(server, func(context.Context, string) error { return nil })
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	for _, id := range children {
		job, err := client.Job(ctx, id)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(job.Args), job.State)
	}
	// Output:
	// "ship" succeeded
	// "warn" skipped
	// "tidy" succeeded
}

func ExampleIdempotencyKey() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	request := errand.Define[int]("invoice").With(1042, errand.IdempotencyKey("order-1042"))

	first, err := client.Enqueue(ctx, request)
	if err != nil {
		log.Fatal(err)
	}
	second, err := client.Enqueue(ctx, request)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("same job:", first == second)
	// Output: same job: true
}

func ExamplePriority() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	mail := errand.Define[string]("mail")
	if _, err := client.EnqueueMany(ctx, []errand.Request{mail.With("newsletter"), mail.With("password reset", errand.Priority(10))}); err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{Workers: 1})
	mail.Handle(server, func(_ context.Context, subject string) error {
		fmt.Println(subject)
		return nil
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// password reset
	// newsletter
}

type Export struct{ Tenant string }

func (e Export) JobOptions() []errand.Option {
	return []errand.Option{errand.Queue("export-" + e.Tenant)}
}

// Arguments with a JobOptions method give their own options:
//
//	func (e Export) JobOptions() []errand.Option { return []errand.Option{errand.Queue("export-" + e.Tenant)} }
func ExampleKind_With() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	export := errand.Define[Export]("export", errand.Retries(2), errand.Priority(1))

	id, err := client.Enqueue(ctx, export.With(Export{Tenant: "north"}, errand.Priority(9)))
	if err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.MaxAttempts, "attempts on", job.Queue, "at priority", job.Priority)
	// Output: 3 attempts on export-north at priority 9
}

func ExampleAlias() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	if _, err := client.Enqueue(ctx, errand.Define[string]("send-mail").With("enqueued before the rename")); err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{})
	errand.Define[string]("mail", errand.Alias("send-mail")).Handle(server, func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: enqueued before the rename
}

func ExampleClient_RequestByName() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	// A server does this for each kind that it handles.
	if err := errand.Define[string]("resize", errand.Queue("images")).Publish(ctx, client); err != nil {
		log.Fatal(err)
	}

	request, err := client.RequestByName(ctx, "resize", json.RawMessage(`"a.png"`))
	if err != nil {
		log.Fatal(err)
	}
	id, err := client.Enqueue(ctx, request)
	if err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.Kind, "on", job.Queue)
	// Output: resize on images
}
