package memstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/errand/errand"
	"github.com/errand/errand/store/memstore"
)

func ExampleNew() {
	ctx := context.Background()
	store := memstore.New()
	defer store.Close()
	client := errand.NewClient(store)

	id, err := client.Enqueue(ctx, errand.Define[string]("greet").With("Ada"))
	if err != nil {
		log.Panic(err)
	}
	job, err := client.Job(ctx, id)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(job.Kind, job.State)
	// Output: greet enqueued
}
