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
	kinds  []*errand.Kind[args] // in step with the mix's

	interfaces []operator
}

func openErrand(t *trial) *errandLibrary {
	url := t.storeURL()
	store, err := anystore.Open(t.ctx, url)
	t.must(err)
	t.Cleanup(func() { t.must(store.Close()) })
	e := &errandLibrary{t: t, url: url, client: errand.NewClient(store), kinds: []*errand.Kind[args]{welcome}}
	for _, name := range t.mix.kinds[1:] {
		e.kinds = append(e.kinds, errand.Define[args](name))
	}
	return e
}

func (e *errandLibrary) request(i int) errand.Request {
	kind, queue := e.t.mix.of(i)
	if queue == defaultQueue {
		return e.kinds[kind].With(argsFor(i))
	}
	return e.kinds[kind].With(argsFor(i), errand.Queue(queue))
}

func (e *errandLibrary) enqueue(ctx context.Context, i int) error {
	_, err := e.client.Enqueue(ctx, e.request(i))
	return err
}

func (e *errandLibrary) enqueueMany(first, end int) { e.enqueueWith(first, end, nil) }

// enqueueWith is enqueueMany with an option for each job, unless option is nil.
func (e *errandLibrary) enqueueWith(first, end int, option func(i int) errand.Option) {
	requests := make([]errand.Request, 0, end-first)
	for i := first; i < end; i++ {
		request := e.request(i)
		if option != nil {
			request = request.With(option(i))
		}
		requests = append(requests, request)
	}
	_, err := e.client.EnqueueMany(e.t.ctx, requests)
	e.t.must(err)
}

func (e *errandLibrary) newServer(workers int, handle func(args)) (start func()) {
	return e.newServerWith(errand.ServerConfig{Workers: workers}, func(_ context.Context, a args) error {
		handle(a)
		return nil
	})
}

func (e *errandLibrary) newServerWith(config errand.ServerConfig, handler func(context.Context, args) error) (start func()) {
	server := errand.NewServer(e.client, config)
	for _, kind := range e.kinds {
		kind.Handle(server, handler)
	}
	e.t.must(server.Start(e.t.ctx))
	return func() { e.t.background(server.Run) }
}

func (e *errandLibrary) serve(workers int, handle func(args)) { e.newServer(workers, handle)() }

func (e *errandLibrary) serveWith(workers int, handler func(context.Context, args) error) {
	e.newServerWith(errand.ServerConfig{Workers: workers}, handler)()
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
