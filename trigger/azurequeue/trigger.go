package azurequeue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/base/rawbody"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
)

// Trigger is a service that moves one queue's messages into jobs of one kind.
type Trigger struct {
	client *errand.Client
	db     *txn.DB
	server *errand.Server
	config Config
	queue  *queue
	target target

	plan     atomic.Pointer[plan]
	handling sync.Once
	health   health
}

// A target is the kind that messages become.
type target struct {
	kind string
	form rawbody.Form // empty if it takes any
	// decode checks arguments, and returns their JobOptions. It is nil if the kind
	// is known only by name.
	decode func(json.RawMessage) ([]errand.Option, error)
}

// read returns a message's content and its own options. Its errors continue "the message is".
func (to target) read(text string, encoding Encoding) (content packed, own []errand.Option, err error) {
	if content, err = pack(text, encoding, to.form); err == nil && to.decode != nil {
		own, err = to.decode(content.args)
	}
	return content, own, err
}

// New returns a trigger for a kind. If T is a string it gets each message as text,
// if a []byte as bytes, and otherwise decoded from JSON.
//
// Any server on the store may handle the kind. Nothing is fetched until one has
// published it, and jobs get the defaults published last. The given server runs
// the trigger's own jobs, which fail undecodable messages and make poison copies,
// on the kind's job queue. It can do so for one trigger per Azure queue.
func New[T any](client *errand.Client, server *errand.Server, kind *errand.Kind[T], config Config) (*Trigger, error) {
	return newTrigger(client, server, config, target{kind.Name(), formFor[T](), func(args json.RawMessage) (_ []errand.Option, err error) {
		// T's own methods run here, and a message that ended the process would come back to end the next.
		defer func() {
			if thrown := recover(); thrown != nil {
				err = fmt.Errorf("not fit for %s, which panicked: %v", reflect.TypeFor[T](), thrown)
			}
		}()
		var value T
		if err := payload.Decode(args, &value); err != nil {
			return nil, fmt.Errorf("not the JSON of %s: %w", reflect.TypeFor[T](), err)
		}
		return optionsOf(value), nil
	}})
}

func optionsOf[T any](value T) []errand.Option {
	type optioned interface{ JobOptions() []errand.Option }
	if own, ok := any(&value).(optioned); ok {
		return own.JobOptions()
	}
	if own, ok := any(value).(optioned); ok && !reflect.ValueOf(value).IsZero() {
		return own.JobOptions()
	}
	return nil
}

// NewByName is [New] for a kind that is known only by name, such as a script's. A
// script gets the message's exact bytes on standard input. A Go handler gets the
// message itself if it is JSON, else a string if it is UTF-8, else a []byte.
func NewByName(client *errand.Client, server *errand.Server, kind string, config Config) (*Trigger, error) {
	if err := refusal.CheckName("the kind's name", kind); err != nil {
		return nil, err
	}
	return newTrigger(client, server, config, target{kind: kind})
}

func newTrigger(client *errand.Client, server *errand.Server, config Config, to target) (*Trigger, error) {
	if client == nil || server == nil {
		return nil, errors.New("azurequeue: a trigger needs a client and a server")
	}
	config, source, err := config.open()
	if err != nil {
		return nil, fmt.Errorf("azurequeue: %w", err)
	}
	config.Connection = ""
	return &Trigger{client: client, db: txn.New(client.Store()), server: server, config: config, queue: source, target: to}, nil
}

func formFor[T any]() rawbody.Form {
	switch t := reflect.TypeFor[T](); {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
	case t.Kind() == reflect.String:
		return rawbody.Text
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return rawbody.Bytes
	}
	return rawbody.JSON
}

// Ready returns nil while the queue and the store both answer and the kind is
// published. A full backlog, or a queue that does not exist yet, is no fault.
func (t *Trigger) Ready(context.Context) error { return t.health.err() }
