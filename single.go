package errand

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/errand/errand/internal/engine/lease"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/worker"
)

// Service is anything that runs until its context ends, as package host has it.
type Service interface {
	Run(ctx context.Context) error
}

// Single returns a service that runs another in one process at a time, among all
// that use this name on the client's store. The others stand by, and one takes
// over within a second of a clean stop, or 15 s after a crash.
//
// If the holder cannot renew its lease, the service's context ends with the cause
// [ErrLeaseLost] 3 s before another may start; it then stands by again. The
// service must therefore stop promptly, and be able to run more than once. Its
// Start and Stop methods, if it has any, are called around each run.
func Single(client *Client, name string, service Service) Service {
	return &single{client, name, service}
}

type single struct {
	client  *Client
	name    string
	service Service
}

func (s *single) Run(ctx context.Context) error {
	if err := refusal.CheckName("the service's name", s.name); err != nil {
		return err
	}
	health := &worker.Health{Logger: loggerOf(ctx)}
	l := lease.Lease{
		Store: s.client.Store(), Name: s.name, Holder: fmt.Sprintf("%s (process %d)", hostName(), os.Getpid()),
		Term: defaultLease, Lost: ErrLeaseLost,
		Report: func(err error) { health.Report("holding the lease of "+s.name, err) },
	}
	return l.Hold(ctx, s.runHeld)
}

func (s *single) runHeld(ctx context.Context) error {
	if starter, ok := s.service.(interface{ Start(context.Context) error }); ok {
		if err := starter.Start(ctx); err != nil {
			return err
		}
	}
	err := s.service.Run(ctx)
	if stopper, ok := s.service.(interface{ Stop(context.Context) error }); ok {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), defaultLease-lease.Trust(defaultLease))
		defer cancel()
		err = errors.Join(err, stopper.Stop(ctx))
	}
	return err
}
