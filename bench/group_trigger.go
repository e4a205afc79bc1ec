package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"golang.org/x/sync/errgroup"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/trigger/azurequeue"
)

const (
	// Azurite takes longer over each call as a queue grows, which would hide the trigger's share.
	queuedMessages = 1_000
	messageQueue   = "messages"
	// These are a trigger's defaults.
	batchesAtOnce, messagesPerBatch = 4, 32
)

func init() {
	g := group{
		name: "trigger", order: 80, title: "Azure queue trigger",
		about: "- azurequeue: 1,000 messages wait in Azurite, and a trigger makes a job of each while a server runs them, until the last is deleted; " +
			"against a loop of the official client that only fetches and deletes, also with 4 batches of 32 at once.",
	}
	for _, store := range durableStores {
		g.workloads = append(g.workloads, workload{
			name: "azurequeue", store: store, unit: perSecond, errand: triggerRate,
			against: reference{name: "bare loop", measure: bareQueueRate}, target: target{ratio: 0.8},
		})
	}
	register(g)
}

// A filledQueue is a queue in an Azurite of its own. As a transport, it counts deletes.
type filledQueue struct {
	n          int
	connection string
	client     *azqueue.QueueClient
	transport  *http.Transport
	deleted    atomic.Int64
	emptied    chan struct{}
}

func fillQueue(t *trial) *filledQueue {
	q := &filledQueue{
		n: t.count(queuedMessages), connection: testserver.StartAzurite(t).Connection(),
		transport: &http.Transport{MaxIdleConnsPerHost: batchesAtOnce*messagesPerBatch + 1}, emptied: make(chan struct{}),
	}
	t.Cleanup(q.transport.CloseIdleConnections)
	options := &azqueue.ClientOptions{}
	options.Transport = &http.Client{Transport: q}
	var err error
	q.client, err = azqueue.NewQueueClientFromConnectionString(q.connection, messageQueue, options)
	t.must(err)
	_, err = q.client.Create(t.ctx, nil)
	t.must(err)
	var senders errgroup.Group
	senders.SetLimit(messagesPerBatch)
	for i := range q.n {
		content, err := json.Marshal(argsFor(i))
		t.must(err)
		senders.Go(func() error {
			_, err := q.client.EnqueueMessage(t.ctx, base64.StdEncoding.EncodeToString(content), nil)
			return err
		})
	}
	t.must(senders.Wait())
	return q
}

func (q *filledQueue) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := q.transport.RoundTrip(request)
	if err == nil && request.Method == http.MethodDelete && response.StatusCode == http.StatusNoContent && q.deleted.Add(1) == int64(q.n) {
		close(q.emptied)
	}
	return response, err
}

func triggerRate(t *trial) float64 {
	q, e := fillQueue(t), openErrand(t)
	server := errand.NewServer(e.client, errand.ServerConfig{})
	welcome.Handle(server, func(context.Context, args) error { return nil })
	trigger, err := azurequeue.New(e.client, server, welcome, azurequeue.Config{Queue: messageQueue, Connection: q.connection, Transport: q})
	t.must(err)
	t.must(server.Start(t.ctx))
	t.background(server.Run)
	rate := t.rate(q.n, func() {
		t.background(trigger.Run)
		receive(t, q.emptied)
	})
	t.until(func() bool { return e.unfinished() == 0 })
	expect(t, "jobs succeeded", e.counts().Total(errand.Succeeded), q.n)
	return rate
}

func bareQueueRate(t *trial) float64 {
	q := fillQueue(t)
	rate := t.rate(q.n, func() {
		var batches errgroup.Group
		slots := make(chan struct{}, batchesAtOnce)
		for fetched := 0; fetched < q.n; {
			slots <- struct{}{}
			batch, err := q.client.DequeueMessages(t.ctx, &azqueue.DequeueMessagesOptions{NumberOfMessages: new(int32(messagesPerBatch))})
			t.must(err)
			fetched += len(batch.Messages)
			batches.Go(func() error {
				defer func() { <-slots }()
				var deletes errgroup.Group
				for _, m := range batch.Messages {
					deletes.Go(func() error {
						_, err := q.client.DeleteMessage(t.ctx, *m.MessageID, *m.PopReceipt, nil)
						return err
					})
				}
				return deletes.Wait()
			})
		}
		t.must(batches.Wait())
	})
	expect(t, "messages deleted", int(q.deleted.Load()), q.n)
	return rate
}
