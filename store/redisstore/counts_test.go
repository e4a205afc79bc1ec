package redisstore_test

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/redisstore"
)

// afterEachCommand is a hook of a client.
type afterEachCommand func()

func (afterEachCommand) DialHook(next redis.DialHook) redis.DialHook { return next }

func (afterEachCommand) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (after afterEachCommand) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		defer after()
		return next(ctx, cmd)
	}
}

func TestCountsMissNoJobThatMoves(t *testing.T) {
	server, prefix := testserver.SharedRedis(t), redisstore.Prefix(testserver.NewSchema())
	mover, client := open(t, server.URL, prefix), connect(t, server.RedisEndpoint)
	counter, err := redisstore.OpenClient(t.Context(), client, prefix)
	must(t, err)
	defer counter.Close()

	insert(t, mover, newJobs(1))
	job, moves := claim(t, mover, 1)[0], 0
	client.AddHook(afterEachCommand(func() {
		moves++
		job.Owner = store.ID{1, byte(moves)} // Each owner has a shelf of its own.
		if err := mover.Commit(t.Context(), store.Change{PutJobs: []store.Job{job}}); err != nil {
			t.Error(err)
		}
		job.Version++
	}))
	counts, err := counter.Counts(t.Context())
	must(t, err)
	if want := (store.Count{Lane: mail, State: store.Running, N: 1}); moves == 0 || len(counts) != 1 || counts[0] != want {
		t.Errorf("after %d moves the counts are %v; want %v", moves, counts, want)
	}
}
