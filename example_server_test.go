package errand_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/host"
	"github.com/errand/errand/store/memstore"
)

func ExampleClient_SetSchedule() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	digest := errand.Define[struct{}]("digest")

	err := client.SetSchedule(ctx, errand.Schedule{
		Name: "digest", Spec: "0 8 * * MON", Zone: "Europe/Paris", Request: digest.With(struct{}{}),
		Missed: errand.MissedSkip, Overlap: errand.OverlapQueue,
	})
	if err != nil {
		log.Fatal(err)
	}
	info, err := client.Schedule(ctx, "digest")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(info.Next[0].Format("Monday 15:04"), info.Next[0].Location())
	// Output: Monday 08:00 Europe/Paris
}

// A schedule in the config follows the program's code: it goes once no server declares it.
func ExampleServerConfig_schedules() {
	ctx, stop := context.WithCancel(context.Background())
	client := errand.NewClient(memstore.New())
	poll := errand.Define[string]("poll")

	server := errand.NewServer(client, errand.ServerConfig{Schedules: []errand.Schedule{
		{Name: "poll-feed", Spec: "@every 10ms", Request: poll.With("feed")},
	}})
	var once sync.Once
	poll.Handle(server, func(ctx context.Context, _ string) error {
		once.Do(func() { fmt.Println("a tick of", errand.Current(ctx).Schedule) })
		stop()
		return nil
	})
	if err := server.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: a tick of poll-feed
}

func ExampleClient_Trigger() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	backup := errand.Define[string]("backup")
	if err := client.SetSchedule(ctx, errand.Schedule{Name: "nightly", Spec: "@daily", Request: backup.With("/home")}); err != nil {
		log.Fatal(err)
	}
	if err := client.PauseSchedule(ctx, "nightly"); err != nil {
		log.Fatal(err)
	}

	id, err := client.Trigger(ctx, "nightly") // also while it is paused
	if err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.Kind, job.State, "by", job.Schedule)
	// Output: backup enqueued by nightly
}

func ExampleQueueConfig() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	say := errand.Define[string]("say")
	for _, queue := range []string{"bulk", "video", "urgent"} {
		if _, err := client.Enqueue(ctx, say.With(queue, errand.Queue(queue))); err != nil {
			log.Fatal(err)
		}
	}

	// This server leaves the video queue to others.
	server := errand.NewServer(client, errand.ServerConfig{
		Workers: 1, StrictQueues: true, Queues: []errand.QueueConfig{{Name: "urgent"}, {Name: "bulk"}},
	})
	say.Handle(server, func(_ context.Context, text string) error {
		fmt.Println(text)
		return nil
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// urgent
	// bulk
}

func ExampleKeep() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	ping := errand.Define[string]("ping")
	if _, err := client.EnqueueMany(ctx, []errand.Request{ping.With("brief", errand.Keep(time.Millisecond)), ping.With("usual")}); err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{Retention: errand.Retention{Age: 7 * 24 * time.Hour}})
	ping.Handle(server, func(context.Context, string) error { return nil })
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	time.Sleep(2 * time.Millisecond)
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	page, err := client.Find(ctx, errand.Filter{})
	if err != nil {
		log.Fatal(err)
	}
	for _, job := range page.Jobs {
		fmt.Println(string(job.Args), job.State)
	}
	// Output: "usual" succeeded
}

// A job that is interrupted by a shutdown goes back to its queue.
func ExampleServer_Run() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	encode := errand.Define[string]("encode")
	id, err := client.Enqueue(ctx, encode.With("film.mp4"))
	if err != nil {
		log.Fatal(err)
	}

	running, stop := context.WithCancel(ctx)
	server := errand.NewServer(client, errand.ServerConfig{StopGrace: time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	encode.Handle(server, func(ctx context.Context, _ string) error {
		stop()
		<-ctx.Done()
		fmt.Println("shutting down:", errors.Is(context.Cause(ctx), errand.ErrShutdown))
		return ctx.Err()
	})
	if err := server.Run(running); err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.State, "attempts:", job.Attempts)
	// Output:
	// shutting down: true
	// enqueued attempts: 0
}

func ExampleClient_Servers() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	roll := errand.Define[struct{}]("roll-call")
	if _, err := client.Enqueue(ctx, roll.With(struct{}{})); err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{Name: "worker-1", Workers: 8})
	roll.Handle(server, func(ctx context.Context, _ struct{}) error {
		servers, err := client.Servers(ctx)
		for _, s := range servers {
			fmt.Println(s.Name, s.Workers, s.Kinds)
		}
		return err
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: worker-1 8 [roll-call]
}

func ExampleSingle() {
	ctx, stop := context.WithCancel(context.Background())
	client := errand.NewClient(memstore.New())

	// Every process on the store adds this, and one at a time runs it.
	h := host.New()
	h.Logger = slog.New(slog.DiscardHandler)
	h.Add("poller", errand.Single(client, "poller", host.Func(func(ctx context.Context) error {
		fmt.Println("polling, alone")
		stop()
		<-ctx.Done()
		return nil
	})))
	if err := h.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: polling, alone
}
