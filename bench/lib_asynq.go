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
}

func openAsynq(t *trial) library {
	url := t.freshURL()
	server, err := asynq.ParseRedisURI(url)
	t.must(err)
	client := asynq.NewClient(server)
	t.Cleanup(func() { t.must(client.Close()) })
	return &asynqLibrary{t, server, client, t.redisClient(url)}
}

func (a *asynqLibrary) enqueue(ctx context.Context, i int) error {
	payload, err := json.Marshal(argsFor(i))
	if err != nil {
		return err
	}
	_, err = a.client.EnqueueContext(ctx, asynq.NewTask(kindName, payload), asynq.Retention(24*time.Hour))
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

func (a *asynqLibrary) serve(workers int, handle func(args)) {
	server := asynq.NewServer(a.server, asynq.Config{
		Concurrency: workers, TaskCheckInterval: time.Millisecond, LogLevel: asynq.ErrorLevel,
	})
	a.t.must(server.Start(asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		var decoded args
		err := json.Unmarshal(task.Payload(), &decoded)
		handle(decoded)
		return err
	})))
	a.t.Cleanup(server.Shutdown)
}

// unfinished reads the keys itself, since Asynq's inspector also samples memory use.
func (a *asynqLibrary) unfinished() int {
	const queue = "asynq:{default}:"
	ctx, tx := a.t.ctx, a.redis.TxPipeline()
	pending, active, retry := tx.LLen(ctx, queue+"pending"), tx.LLen(ctx, queue+"active"), tx.ZCard(ctx, queue+"retry")
	_, err := tx.Exec(ctx)
	a.t.must(err)
	return int(pending.Val() + active.Val() + retry.Val())
}
