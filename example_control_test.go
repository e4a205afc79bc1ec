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

func ExampleClient_Wait() {
	ctx, stop := context.WithCancel(context.Background())
	client := errand.NewClient(memstore.New())
	double := errand.Define[int]("double")

	server := errand.NewServer(client, errand.ServerConfig{})
	double.Handle(server, func(ctx context.Context, n int) error { return errand.SetResult(ctx, 2*n) })
	stopped := make(chan error)
	go func() { stopped <- server.Run(ctx) }()

	id, err := client.Enqueue(ctx, double.With(21))
	if err != nil {
		log.Fatal(err)
	}
	job, err := client.Wait(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	var result int
	if err := job.DecodeResult(&result); err != nil {
		log.Fatal(err)
	}
	stop()
	fmt.Println(result, <-stopped)
	// Output: 42 <nil>
}

func ExampleClient_Find() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	mail := errand.Define[string]("mail")
	if _, err := client.EnqueueMany(ctx, []errand.Request{
		mail.With("invoice", errand.Tags("user:42")),
		mail.With("offer", errand.Tags("user:7")),
		mail.With("receipt", errand.Tags("user:42")),
	}); err != nil {
		log.Fatal(err)
	}

	filter := errand.Filter{Tag: "user:42", Limit: 1}
	for more := true; more; more = filter.Cursor != "" {
		page, err := client.Find(ctx, filter)
		if err != nil {
			log.Fatal(err)
		}
		for _, job := range page.Jobs {
			fmt.Println(string(job.Args))
		}
		filter.Cursor = page.Cursor
	}
	// Output:
	// "receipt"
	// "invoice"
}

func ExampleClient_Cancel() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	id, err := client.Enqueue(ctx, errand.Define[string]("remind").With("renew", errand.Delay(time.Hour)))
	if err != nil {
		log.Fatal(err)
	}

	if err := client.ActingAs("ada").Cancel(ctx, id); err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.State, "-", job.History[len(job.History)-1].Reason)
	// Output: cancelled - cancelled by ada
}

func ExampleClient_Requeue() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	post := errand.Define[string]("post", errand.Retries(0))
	id, err := client.Enqueue(ctx, post.With("hello"))
	if err != nil {
		log.Fatal(err)
	}
	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	post.Handle(server, func(context.Context, string) error { return errors.New("no answer") })
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}

	if _, err := client.Requeue(ctx, id); err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	for _, event := range job.History {
		fmt.Println(event.State)
	}
	// Output:
	// enqueued
	// running
	// failed
	// enqueued
}

func ExampleClient_RunNow() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	id, err := client.Enqueue(ctx, errand.Define[string]("remind").With("renew", errand.Delay(time.Hour)))
	if err != nil {
		log.Fatal(err)
	}

	if err := client.RunNow(ctx, id); err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.State)
	// Output: enqueued
}

func ExampleClient_DeleteWhere() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	mail, sms := errand.Define[string]("mail"), errand.Define[string]("sms")
	if _, err := client.EnqueueMany(ctx, []errand.Request{mail.With("a"), sms.With("b"), sms.With("c")}); err != nil {
		log.Fatal(err)
	}

	fmt.Println(client.DeleteWhere(ctx, errand.Filter{Kinds: []string{"sms"}}))
	_, err := client.DeleteWhere(ctx, errand.Filter{})
	fmt.Println("an empty filter is refused:", errors.Is(err, errand.ErrInvalid))
	// Output:
	// 2 <nil>
	// an empty filter is refused: true
}

func ExampleClient_PauseQueue() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	mail := errand.Define[string]("mail", errand.Queue("outbound"))
	if _, err := client.Enqueue(ctx, mail.With("offer")); err != nil {
		log.Fatal(err)
	}
	if err := client.PauseQueue(ctx, "outbound"); err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{})
	mail.Handle(server, func(context.Context, string) error { return nil })
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	queues, err := client.Queues(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(queues[0].Name, "paused:", queues[0].Paused, "waiting:", queues[0].Counts.Total(errand.Enqueued))
	// Output: outbound paused: true waiting: 1
}

func ExampleJob_MaskedArgs() {
	type Reset struct {
		Email string
		Code  string `errand:"secret"`
	}
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	id, err := client.Enqueue(ctx, errand.Define[Reset]("reset").With(Reset{"ada@example.com", "493817"}))
	if err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(job.MaskedArgs()))
	// Output: {"Email":"ada@example.com","Code":"********"}
}
