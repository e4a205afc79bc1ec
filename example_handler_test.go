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

func ExampleRetries() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	call := errand.Define[string]("call", errand.Retries(2), errand.Backoff(0, 0))
	id, err := client.Enqueue(ctx, call.With("partner"))
	if err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	call.Handle(server, func(ctx context.Context, _ string) error {
		attempt := errand.Current(ctx)
		fmt.Println("attempt", attempt.Attempt, "of", attempt.MaxAttempts)
		return errors.New("no answer")
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	job, err := client.Wait(ctx, id)
	if failure, ok := errors.AsType[*errand.JobError](err); ok {
		fmt.Println(job.State, "with", failure.Reason)
	}
	// Output:
	// attempt 1 of 3
	// attempt 2 of 3
	// attempt 3 of 3
	// failed with no answer
}

// What a handler returns decides what becomes of its job.
func ExampleKind_Handle() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	fetch := errand.Define[int]("fetch")
	ids, err := client.EnqueueMany(ctx, []errand.Request{fetch.With(200), fetch.With(202), fetch.With(404), fetch.With(429)})
	if err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	fetch.Handle(server, func(_ context.Context, status int) error {
		switch status {
		case 202:
			return errand.Snooze(time.Hour)
		case 404:
			return errand.Permanent(errors.New("not found"))
		case 429:
			return errand.RetryAfter(errors.New("too many requests"), time.Hour)
		}
		return nil
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	for _, id := range ids {
		job, err := client.Job(ctx, id)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(job.Args), job.State, "attempts:", job.Attempts)
	}
	// Output:
	// 200 succeeded attempts: 1
	// 202 scheduled attempts: 0
	// 404 failed attempts: 1
	// 429 retrying attempts: 1
}

func ExampleTimeout() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	slow := errand.Define[struct{}]("slow", errand.Timeout(time.Millisecond), errand.Retries(0))
	if _, err := client.Enqueue(ctx, slow.With(struct{}{})); err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	slow.Handle(server, func(ctx context.Context, _ struct{}) error {
		<-ctx.Done()
		fmt.Println("timed out:", errors.Is(context.Cause(ctx), errand.ErrTimeout))
		return ctx.Err()
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: timed out: true
}

func ExampleAtMostOnce() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	payOut := errand.Define[int]("pay-out", errand.AtMostOnce())
	id, err := client.Enqueue(ctx, payOut.With(499))
	if err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	payOut.Handle(server, func(context.Context, int) error { return errors.New("the bank hung up") })
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.State, "after", job.Attempts, "attempt")
	// Output: failed after 1 attempt
}

func ExampleLogger() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	importRows := errand.Define[int64]("import-rows")
	id, err := client.Enqueue(ctx, importRows.With(2))
	if err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{})
	importRows.Handle(server, func(ctx context.Context, rows int64) error {
		for row := range rows {
			errand.Logger(ctx).Info("imported", "row", row)
		}
		return nil
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	page, err := client.Log(ctx, id, 0)
	if err != nil {
		log.Fatal(err)
	}
	for _, line := range page.Lines {
		fmt.Println(line.Level, line.Text)
	}
	// Output:
	// INFO imported row=0
	// INFO imported row=1
}

func ExampleSetProgress() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	upload := errand.Define[string]("upload")
	id, err := client.Enqueue(ctx, upload.With("film.mp4"))
	if err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	upload.Handle(server, func(ctx context.Context, _ string) error {
		errand.SetProgress(ctx, 3, 8, "parts")
		return errand.Permanent(errors.New("over quota"))
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(job.Progress.Done, "of", job.Progress.Total, job.Progress.Note)
	// Output: 3 of 8 parts
}

func ExampleParents() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	square, sum := errand.Define[int]("square"), errand.Define[struct{}]("sum")
	squares, err := client.EnqueueMany(ctx, []errand.Request{square.With(3), square.With(4)})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := client.Enqueue(ctx, sum.With(struct{}{}, errand.After(squares...))); err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{})
	square.Handle(server, func(ctx context.Context, n int) error { return errand.SetResult(ctx, n*n) })
	sum.Handle(server, func(ctx context.Context, _ struct{}) error {
		parents, err := errand.Parents(ctx)
		if err != nil {
			return err
		}
		var total int
		for _, parent := range parents {
			var n int
			if err := parent.DecodeResult(&n); err != nil {
				return err
			}
			total += n
		}
		fmt.Println(total)
		return nil
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: 25
}

// A header carries a value from the enqueuer's context to the handler's.
func ExampleMiddleware() {
	type tenantKey struct{}
	record := func(next errand.EnqueueFunc) errand.EnqueueFunc {
		return func(ctx context.Context, requests []errand.Request) ([]errand.ID, error) {
			tenant, _ := ctx.Value(tenantKey{}).(string)
			labelled := make([]errand.Request, len(requests))
			for i, r := range requests {
				labelled[i] = r.With(errand.Header("tenant", tenant))
			}
			return next(ctx, labelled)
		}
	}
	restore := func(next errand.Handler) errand.Handler {
		return func(ctx context.Context, a errand.Attempt) error {
			return next(context.WithValue(ctx, tenantKey{}, a.Headers["tenant"]), a)
		}
	}

	ctx := context.Background()
	client := errand.NewClient(memstore.New(), record)
	report := errand.Define[string]("report")
	if _, err := client.Enqueue(context.WithValue(ctx, tenantKey{}, "north"), report.With("sales")); err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{Middleware: []errand.Middleware{restore}})
	report.Handle(server, func(ctx context.Context, name string) error {
		fmt.Println(name, "for", ctx.Value(tenantKey{}))
		return nil
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: sales for north
}

func ExampleOnFailure() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	page := errand.Define[errand.Alert]("page")
	// client.AddAlert(ctx, page) would cover every kind in the store.
	backup := errand.Define[string]("backup", errand.Retries(0), errand.OnFailure(page))
	if _, err := client.Enqueue(ctx, backup.With("/home")); err != nil {
		log.Fatal(err)
	}

	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.DiscardHandler)})
	backup.Handle(server, func(context.Context, string) error { return errors.New("disk full") })
	page.Handle(server, func(_ context.Context, a errand.Alert) error {
		fmt.Println(a.Kind, a.State, "with", a.Reason)
		return nil
	})
	if err := server.Drain(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: backup failed with disk full
}
