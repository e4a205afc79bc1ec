package azurequeue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/rawbody"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/front/operator"
)

// A plan is how messages become jobs, by the kind's defaults as last published.
type plan struct {
	byName errand.Request
	// A message's own JobOptions override fallback, and attempts overrides them.
	fallback, attempts errand.Option
	*ownKinds
}

// ownKinds are the kinds of a trigger's own jobs.
type ownKinds struct {
	undecodable undecodableKind
	poison      *errand.Kind[errand.Alert]
	onFailure   errand.Option // It is zero if there is no poison queue.
}

// replan reads the kind again, since a deploy may change it.
func (t *Trigger) replan(ctx context.Context) (err error) {
	kind, err := cluster.Kind(ctx, t.db, t.target.kind)
	if name, ok := strings.CutPrefix(t.target.kind, "script:"); ok && errors.Is(err, errand.ErrNotFound) {
		return fmt.Errorf("no triggered script %q is deployed; a continuous one cannot take messages", name)
	} else if err != nil {
		return err
	}
	p := &plan{}
	if t.config.Attempts > 0 {
		p.attempts = errand.Retries(t.config.Attempts - 1)
	} else if kind.Attempts == 0 || kind.RetriesLiftOnce {
		p.fallback = errand.Retries(defaultAttempts - 1)
	}
	// Others write the messages, and may add fields to them at any time.
	if p.byName, err = t.client.RequestByName(ctx, kind.Name, nil, errand.Lenient()); err != nil {
		return err
	}
	if last := t.plan.Load(); last != nil {
		p.ownKinds = last.ownKinds
	} else if p.ownKinds, err = t.publishOwnKinds(ctx, &kind); err != nil {
		return err
	}
	t.plan.Store(p)
	t.handling.Do(func() {
		p.undecodable.handle(t.server, t.decodeAgain)
		if t.queue.poison != nil {
			p.poison.Handle(t.server, t.copyToPoison)
		}
	})
	return nil
}

// publishOwnKinds puts them on the target's queue, which is sure to be served, and
// ahead of its backlog.
func (t *Trigger) publishOwnKinds(ctx context.Context, target *job.Kind) (*ownKinds, error) {
	const aWeekOfRetries = 2000
	options := []errand.Option{
		errand.Queue(target.Queue), errand.Priority(1_000_000), errand.Retries(aWeekOfRetries), errand.Backoff(time.Second, 5*time.Minute),
	}
	undecodable, badName := newUndecodableKind("azure-undecodable:"+t.queue.address, len(target.Secrets) > 0, options)
	poison, err := errand.NewKind[errand.Alert]("azure-poison:"+t.queue.address, options...)
	own := &ownKinds{undecodable: undecodable, poison: poison}
	if err = cmp.Or(badName, err); err != nil || t.queue.poison == nil {
		return own, err
	}
	own.onFailure = errand.OnFailure(poison)
	return own, poison.Publish(ctx, t.client)
}

// request returns a message's job, or why the message cannot be decoded.
func (t *Trigger) request(m Message, text string) (errand.Request, error) {
	content, own, err := t.target.read(text, t.config.Encoding)
	if err != nil {
		return errand.Request{}, fmt.Errorf("read as %s, the message is %w; %s and requeue this job", t.config.Encoding, err, t.remedy(text, err))
	}
	p := t.plan.Load()
	r := p.byName.WithArgs(content.args).With(p.fallback).With(own...)
	return r.With(append(content.options(m), p.attempts, p.onFailure)...), nil
}

// remedy names the encoding only if it may be at fault, since a change would break the good messages.
func (t *Trigger) remedy(text string, err error) string {
	other := Plain
	if t.config.Encoding == Plain {
		other = Base64
	}
	if _, _, still := t.target.read(text, other); still != nil && !errors.Is(err, errNotBase64) {
		return "if the message is right, change the kind's type"
	}
	return fmt.Sprintf("if its sender writes %s text, set the trigger's encoding to %[1]s", other)
}

// undecodable returns the job that keeps a message's text, and fails.
func (t *Trigger) undecodable(d delivery) errand.Request {
	p := t.plan.Load()
	content, _ := pack(d.text, Plain, rawbody.Text) // It cannot fail, since the service sends UTF-8.
	return p.undecodable.with(d.text, append(content.options(d.Message), p.onFailure)...)
}

// store makes a job of each message. It is safe to repeat.
func (t *Trigger) store(ctx context.Context, messages []delivery) error {
	requests := make([]errand.Request, len(messages))
	for i, d := range messages {
		var err error
		if requests[i], err = t.request(d.Message, d.text); err != nil {
			requests[i] = t.undecodable(d)
		}
	}
	_, err := t.client.EnqueueMany(ctx, requests)
	if err == nil || errors.Is(err, errand.ErrStoreFull) {
		return err
	}
	if _, unreachable := cluster.Kind(ctx, t.db, t.target.kind); unreachable != nil && !isRefusal(unreachable) {
		return err
	}
	// The store answers, so the fault may be one message's: its options are wrong,
	// or middleware refuses it. That must not hold up the others.
	for i, d := range messages {
		if _, err = t.client.Enqueue(ctx, requests[i]); err != nil {
			_, err = t.client.Enqueue(ctx, t.undecodable(d))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isRefusal(err error) bool {
	return errors.Is(err, errand.ErrInvalid) || errors.Is(err, errand.ErrNotFound) || errors.Is(err, errand.ErrState)
}

// decodeAgain fails with the reason, until the job is requeued under settings
// that suit its message. It then makes the message's real job.
func (t *Trigger) decodeAgain(ctx context.Context, text string) error {
	m, ok := Current(ctx)
	if !ok {
		return errand.Permanent(errors.New("this job was not made from a message"))
	}
	request, err := t.request(m, text)
	if err != nil {
		return errand.Permanent(err)
	}
	id, err := t.client.Enqueue(ctx, request)
	if isRefusal(err) {
		return errand.Permanent(fmt.Errorf("the message's job was refused: %w", err))
	} else if err != nil {
		return fmt.Errorf("storing the message's job: %w", err)
	}
	return errand.SetResult(ctx, id)
}

// copyToPoison is the job that a failure stores in its own commit, so the copy
// outlives a crash and waits for the service.
func (t *Trigger) copyToPoison(ctx context.Context, failure errand.Alert) error {
	if err := t.passOn(ctx, failure); err != nil {
		return err
	}
	job, err := t.client.Job(ctx, failure.Job)
	if errors.Is(err, errand.ErrNotFound) || err == nil && job.State != errand.Failed {
		errand.Logger(ctx).Info("no copy is made, since the job has been deleted or requeued")
		return nil
	} else if err != nil {
		return err
	}
	text, err := packed{job.Args, job.Headers}.text()
	if err != nil {
		return errand.Permanent(err)
	}
	if err := t.queue.putPoison(ctx, text); err != nil {
		return fmt.Errorf("%s%s: %w", t.queue.address, poisonSuffix, err)
	}
	return nil
}

// passOn raises the kind's own OnFailure, which the poison copy replaced on the job.
func (t *Trigger) passOn(ctx context.Context, failure errand.Alert) error {
	kind, err := cluster.Kind(ctx, t.db, failure.Kind)
	if errors.Is(err, errand.ErrNotFound) || err == nil && kind.OnFailure == "" {
		return nil
	} else if err != nil {
		return err
	}
	return errand.DoStep(ctx, "alert", func(ctx context.Context) error {
		self := errand.Current(ctx)
		request, err := t.client.RequestByName(ctx, kind.OnFailure, self.Args, errand.Lenient())
		if errors.Is(err, errand.ErrNotFound) { // The job waits for its first server, as any alert does.
			request, err = operator.ForcedRequest(kind.OnFailure, self.Args)
		}
		if err == nil {
			_, err = t.client.Enqueue(ctx, request.With(errand.IdempotencyKey(self.ID.String())))
		}
		return err
	})
}

// An undecodableKind is the kind of the jobs that keep the text of a message that
// could not be decoded.
type undecodableKind struct {
	name   string
	with   func(text string, options ...errand.Option) errand.Request
	handle func(*errand.Server, func(ctx context.Context, text string) error)
}

// newUndecodableKind hides the text if the messages have secret fields, since it
// cannot tell where in the text those are.
func newUndecodableKind(name string, hasSecrets bool, options []errand.Option) (undecodableKind, error) {
	if !hasSecrets {
		kind, err := errand.NewKind[string](name, options...)
		return undecodableKind{name, kind.With, kind.Handle}, err
	}
	kind, err := errand.NewKind[secretText](name, options...)
	return undecodableKind{
		name: name,
		with: func(text string, options ...errand.Option) errand.Request {
			return kind.With(secretText{text}, options...)
		},
		handle: func(server *errand.Server, handler func(context.Context, string) error) {
			kind.Handle(server, func(ctx context.Context, s secretText) error { return handler(ctx, s.Text) })
		},
	}, err
}

// secretText is stored as a plain string, and masked whole.
type secretText struct {
	Text string `errand:"secret"`
}

func (s secretText) MarshalText() ([]byte, error) { return []byte(s.Text), nil }

func (s *secretText) UnmarshalText(text []byte) error {
	s.Text = string(text)
	return nil
}
