package main

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

// Asynq has no call that stores many tasks, so this many goroutines do.
const asynqBulkGoroutines = 20

type asynqLibrary struct {
	t      *trial
	server asynq.RedisConnOpt
	client *asynq.Client
	redis  *redis.Client
	poll   time.Duration // TaskCheckInterval; 0 is its default
}

func openAsynq(t *trial, poll time.Duration) library {
	url := t.storeURL()
	server, err := asynq.ParseRedisURI(url)
	t.must(err)
	client := asynq.NewClient(server)
	t.Cleanup(func() { t.must(client.Close()) })
	return &asynqLibrary{t, server, client, t.redisClient(url), poll}
}

func (a *asynqLibrary) enqueue(ctx context.Context, i int) error {
	payload, err := json.Marshal(argsFor(i))
	if err != nil {
		return err
	}
	kind, queue := a.t.mix.of(i)
	_, err = a.client.EnqueueContext(ctx, asynq.NewTask(a.t.mix.kinds[kind], payload), asynq.Queue(queue), asynq.Retention(24*time.Hour))
	return err
}

func (a *asynqLibrary) enqueueMany(first, end int) {
	var callers errgroup.Group
	for offset := range asynqBulkGoroutines {
		callers.Go(func() (err error) {
			for i := first + offset; i < end && err == nil; i += asynqBulkGoroutines {
				err = a.enqueue(a.t.ctx, i)
			}
			return err
		})
	}
	a.t.must(callers.Wait())
}

func (a *asynqLibrary) newServer(workers int, handle func(args)) (start func()) {
	weights := map[string]int{}
	for _, queue := range a.t.mix.queues {
		weights[queue] = 1
	}
	server := asynq.NewServer(a.server, asynq.Config{
		Concurrency: workers, Queues: weights, TaskCheckInterval: a.poll, LogLevel: asynq.ErrorLevel,
	})
	handler := asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		var decoded args
		err := json.Unmarshal(task.Payload(), &decoded)
		handle(decoded)
		return err
	})
	return func() {
		a.t.must(server.Start(handler))
		a.t.Cleanup(server.Shutdown)
	}
}

// unfinished reads the keys itself, since Asynq's inspector also samples memory use.
func (a *asynqLibrary) unfinished() (n int) {
	ctx, tx := a.t.ctx, a.redis.TxPipeline()
	var counts []*redis.IntCmd
	for _, queue := range a.t.mix.queues {
		prefix := "asynq:{" + queue + "}:"
		counts = append(counts, tx.LLen(ctx, prefix+"pending"), tx.LLen(ctx, prefix+"active"), tx.ZCard(ctx, prefix+"retry"))
	}
	_, err := tx.Exec(ctx)
	a.t.must(err)
	for _, count := range counts {
		n += int(count.Val())
	}
	return n
}
