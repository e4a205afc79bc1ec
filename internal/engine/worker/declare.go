package worker

import (
	"context"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lifecycle"
)

// declareLoop keeps the store in step with the catalog, when that changes and
// when servers come and go.
func (s *Server) declareLoop(ctx context.Context) {
	for s.wakeDeclare.Wait(ctx) {
		if !s.call(ctx, "declaring kinds and schedules", 6*s.storePatience(), s.declare) && wake.Sleep(ctx, pollEvery) {
			s.wakeDeclare.Send()
		}
	}
}

func (s *Server) declare(ctx context.Context) error {
	m, catalog := s.member.Load(), s.catalog.Load()
	self := s.describe(m, catalog)
	if m.published != catalog {
		if err := s.engine.Publish(ctx, catalog.Kinds, self.ID); err != nil {
			return err
		}
		if err := s.engine.Register(ctx, self, nil); err != nil {
			return err
		}
		m.published = catalog
	} else if err := s.engine.Republish(ctx, catalog.Kinds, self); err != nil {
		return err
	}
	if s.Retention != (lifecycle.Retention{}) {
		if err := s.engine.StateRetention(ctx, s.Program); err != nil {
			return err
		}
	}
	return s.engine.Declare(ctx, self, catalog.Schedules)
}
