package anystore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/errand/errand"
	"github.com/errand/errand/store/anystore"
)

func ExampleOpen() {
	ctx := context.Background()
	store, err := anystore.Open(ctx, "memory:") // or a file's path, postgres://… or redis://…
	if err != nil {
		log.Panic(err)
	}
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
