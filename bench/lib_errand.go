package main

import (
	"context"

	"github.com/errand/errand"
	"github.com/errand/errand/store/anystore"
)

var welcome = errand.Define[args](kindName)

type errandLibrary struct {
	t      *trial
	url    string
	client *errand.Client

	interfaces []operator
}

func openErrand(t *trial) *errandLibrary {
	url := t.freshURL()
	store, err := anystore.Open(t.ctx, url)
	t.must(err)
	t.Cleanup(func() { t.must(store.Close()) })
	return &errandLibrary{t: t, url: url, client: errand.NewClient(store)}
}

func (e *errandLibrary) enqueue(ctx context.Context, i int) error {
	_, err := e.client.Enqueue(ctx, welcome.With(argsFor(i)))
	return err
}

func (e *errandLibrary) enqueueMany(first, end int) { e.enqueueWith(first, end, nil) }

// enqueueWith is enqueueMany with an option for each job, unless option is nil.
func (e *errandLibrary) enqueueWith(first, end int, option func(i int) errand.Option) {
	requests := make([]errand.Request, 0, end-first)
	for i := first; i < end; i++ {
		request := welcome.With(argsFor(i))
		if option != nil {
			request = request.With(option(i))
		}
		requests = append(requests, request)
	}
	_, err := e.client.EnqueueMany(e.t.ctx, requests)
	e.t.must(err)
}

func (e *errandLibrary) serve(workers int, handle func(args)) {
	e.serveWith(workers, func(_ context.Context, a args) error {
		handle(a)
		return nil
	})
}

func (e *errandLibrary) serveWith(workers int, handler func(context.Context, args) error) {
	server := errand.NewServer(e.client, errand.ServerConfig{Workers: workers})
	welcome.Handle(server, handler)
	e.t.must(server.Start(e.t.ctx))
	e.t.background(server.Run)
}

func (e *errandLibrary) counts() errand.Counts {
	counts, err := e.client.Counts(e.t.ctx)
	e.t.must(err)
	return counts
}

func (e *errandLibrary) unfinished() (n int) {
	for _, count := range e.counts() {
		if !count.State.Final() {
			n += count.N
		}
	}
	return n
}
