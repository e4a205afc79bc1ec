package errand_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

func TestMiddlewareWrapsEnqueueAndRun(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		errVeto := errors.New("veto")
		stamp := func(name string) errand.EnqueueMiddleware {
			return func(next errand.EnqueueFunc) errand.EnqueueFunc {
				return func(ctx context.Context, requests []errand.Request) ([]errand.ID, error) {
					r := requests[0]
					s.Note(name, r.Kind(), string(r.Args()))
					if string(r.Args()) == `"veto"` {
						return nil, errVeto
					}
					return next(ctx, []errand.Request{r.With(errand.Header("by", name)).WithArgs(fmt.Appendf(nil, "[%s]", r.Args()))})
				}
			}
		}
		client := errand.NewClient(s.Base, stamp("outer"), stamp("inner"))
		id, err := client.ActingAs("ann").Enqueue(s.Ctx, chore.With("flaky"))
		s.Check(err)
		_, err = client.Enqueue(s.Ctx, chore.With("veto"))
		s.Refuses(err, errVeto)
		s.Same("enqueue middleware", s.Noted(), []string{`outer chore "flaky"`, `inner chore ["flaky"]`, `outer chore "veto"`})

		unwrap := func(name string) errand.Middleware {
			return func(next errand.Handler) errand.Handler {
				return func(ctx context.Context, a errand.Attempt) error {
					s.Note(name, a.Headers["by"], a.ID == id)
					a.Args = a.Args[1 : len(a.Args)-1]
					return errand.Permanent(fmt.Errorf("%s: %w", name, next(ctx, a)))
				}
			}
		}
		ran := s.WorkWith(errand.ServerConfig{Middleware: []errand.Middleware{unwrap("outer"), unwrap("inner")}})
		s.Same("run middleware", ran, []string{"outer inner true", "inner inner true", "flaky"})
		s.Same("the error", s.Is(id, errand.Failed).Error, "outer: inner: flaky slipped")
	})
}
