package azurequeue

import (
	"context"

	"github.com/errand/errand"
)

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
