package errand

import (
	"context"
	"fmt"
	"reflect"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/worker"
)

// Kind is a type of job: a stable name, an argument type and default options.
// It holds no handler, so a producer needs none. It is safe for concurrent use.
//
// Arguments are stored as JSON. If T has a method JobOptions() []Option, each
// job gets the options that its arguments return, such as a tenant's [Limit]. A
// field tagged `errand:"secret"` is hidden by [Job.MaskedArgs], and so wherever
// errand shows arguments.
//
// A handler gets all that was enqueued, or does not run: stored arguments with a
// field that T lacks are a failed attempt. A field that they lack is left zero.
// See [Lenient].
type Kind[T any] struct {
	spec           job.Kind
	decodeStrictly func([]byte, *T) error
	holdsInterface bool // so that a value may have secrets that its type does not show
}

// Define returns a kind, for a package-level variable. The name is stored with
// each job; to change it, keep the old one as an [Alias]. Define panics if
// [NewKind] would return an error.
func Define[T any](name string, defaults ...Option) *Kind[T] {
	k, err := NewKind[T](name, defaults...)
	if err != nil {
		panic(err)
	}
	return k
}

// NewKind is [Define] for names and options that are known only at run time. It
// refuses a bad name, an option that belongs on one job, and a struct whose
// fields are all unexported.
func NewKind[T any](name string, defaults ...Option) (*Kind[T], error) {
	if err := refusal.CheckName("the kind's name", name); err != nil {
		return nil, err
	}
	if payload.Opaque[T]() {
		return nil, refusal.Invalid("kind %q: %s has no exported field, so its jobs would lose their arguments", name, reflect.TypeFor[T]())
	}
	t := reflect.TypeFor[T]()
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	if _, has := t.MethodByName("JobOptions"); has && !t.Implements(reflect.TypeFor[optioned]()) {
		return nil, refusal.Invalid("kind %q: the method of %s must be JobOptions() []errand.Option", name, reflect.TypeFor[T]())
	}
	d := draft{Job: (&job.Kind{Name: name}).NewDraft()}
	d.Secrets = payload.Secrets[T]()
	if err := d.apply(defaults, onKind); err != nil {
		return nil, err
	}
	return &Kind[T]{job.Kind{
		Name: name, Aliases: d.Aliases, Queue: d.Queue, Priority: d.Priority, Labels: d.Labels, Policy: d.Policy,
		RetriesLiftOnce: d.retriesLiftOnce, Lenient: d.LenientArgs, Shape: payload.ShapeOf[T](),
	}, payload.StrictDecoder[T](), payload.HoldsInterface[T]()}, nil
}

// Name returns the kind's name.
func (k *Kind[T]) Name() string { return k.spec.Name }

type optioned interface{ JobOptions() []Option }

// With returns a request for one job. Its options win over those of the
// arguments, and those over the kind's. Any error comes from the call that is
// given the request.
func (k *Kind[T]) With(args T, opts ...Option) Request {
	r := Request{kind: &k.spec}
	r.args, r.err = payload.EncodeExactly(args)
	if r.err != nil {
		r.err = refusal.Invalid("the arguments of %s cannot be encoded: %w", k.spec.Name, r.err)
	}
	if k.holdsInterface && r.err == nil {
		r = r.With(secrets(payload.SecretsIn(&args)))
	}
	own, ok := any(&args).(optioned)
	if !ok && string(r.args) != "null" {
		own, ok = any(args).(optioned)
	}
	if ok {
		r = r.With(own.JobOptions()...)
	}
	return r.With(opts...)
}

// Handle has server run this kind's jobs with handler, also if it is already
// running. It panics if the server has a handler for the kind or an alias of it.
//
// A nil return is a success. An error, a panic or runtime.Goexit is a failed
// attempt, which is retried; see also [Permanent], [RetryAfter] and [Snooze].
func (k *Kind[T]) Handle(server *Server, handler func(context.Context, T) error) {
	if handler == nil {
		panic(fmt.Sprintf("errand: nil handler for kind %q", k.spec.Name))
	}
	server.add(k.spec, func(ctx context.Context, a Attempt) error {
		args, err := k.decode(worker.From(ctx), a.Args)
		if err != nil {
			// Not permanent, since a newer server may read them.
			return fmt.Errorf("the arguments do not decode into %s: %w", reflect.TypeFor[T](), err)
		}
		return handler(ctx, args)
	})
}

// decode reads a job's arguments. attempt is nil if middleware has replaced the context.
func (k *Kind[T]) decode(attempt *worker.Attempt, data []byte) (args T, err error) {
	if !k.spec.Lenient {
		err = k.decodeStrictly(data, &args)
		if err == nil || attempt == nil || !attempt.Decode().LenientArgs {
			return args, err
		}
	} else if attempt != nil {
		attempt.LenientSteps = true
	}
	args = *new(T)
	err = payload.Decode(data, &args)
	return args, err
}

// Unhandle has server claim no more of this kind's jobs. Those running go on.
func (k *Kind[T]) Unhandle(server *Server) { server.remove(k.spec.Name) }

// Publish stores the kind's defaults, and the shape of its arguments, for
// [Client.RequestByName]. A server does that for each kind that it handles.
func (k *Kind[T]) Publish(ctx context.Context, client *Client) error {
	return cluster.Publish(ctx, client.engine.DB, []job.Kind{k.spec}, uuid.UUID{})
}
