package redisstore_test

import (
	"context"
	"log"
	"os"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store/redisstore"
)

func ExampleOpen() {
	ctx := context.Background()
	store, err := redisstore.Open(ctx, os.Getenv("REDIS_URL"), redisstore.Prefix("shop"))
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()

	if _, err := errand.NewClient(store).Enqueue(ctx, errand.Define[string]("greet").With("Ada")); err != nil {
		log.Panic(err)
	}
}

func ExampleOpenClient() {
	ctx := context.Background()
	options, err := redis.ParseURL(os.Getenv("REDIS_URL"))
	if err != nil {
		log.Panic(err)
	}
	rdb := redis.NewClient(options) // or a client for Sentinel or a Cluster
	defer rdb.Close()
	store, err := redisstore.OpenClient(ctx, rdb, redisstore.Prefix("shop"))
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()

	if _, err := errand.NewClient(store).Enqueue(ctx, errand.Define[string]("greet").With("Alan")); err != nil {
		log.Panic(err)
	}
}

// An example cannot skip, so those that need a server run from here.
func TestExamplesStoreTheirJobs(t *testing.T) {
	url := testserver.StartRedis(t).URL
	t.Setenv("REDIS_URL", url)
	ExampleOpen()
	ExampleOpenClient()
	counts, err := errand.NewClient(teststore.Open(t, url+"?prefix=shop")).Counts(t.Context())
	if err != nil || counts.Total() != 2 {
		t.Errorf("got %v, %v; want 2 jobs", counts, err)
	}
}
