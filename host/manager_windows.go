package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
)

var allocConsole = windows.NewLazySystemDLL("kernel32.dll").NewProc("AllocConsole")

// underManager calls run, as a Windows service if the service manager started
// the process.
func underManager(ctx context.Context, log *slog.Logger, run runFunc) error {
	managed, err := svc.IsWindowsService()
	if err != nil {
		log.Warn("cannot tell whether this is a Windows service", "error", err)
	}
	if !managed {
		return run(ctx, func(phase) {})
	}
	// A service has no console, without which it cannot send its child processes Ctrl+Break.
	if done, _, err := allocConsole.Call(); done == 0 {
		log.Warn("cannot give the service a console", "error", err)
	}
	service := &windowsService{ctx: ctx, run: run}
	// Windows ignores the name of a service that has its process to itself.
	if err := svc.Run("", service); err != nil {
		log.Error("cannot run as a Windows service", "error", err)
		return fmt.Errorf("run as a Windows service: %w", err)
	}
	return service.err
}

type windowsService struct {
	ctx context.Context
	run runFunc
	err error
}

// Execute implements svc.Handler. A failure ends with exit code 1, so that the
// service's recovery actions can fire.
func (s *windowsService) Execute(_ []string, requests <-chan svc.ChangeRequest, statuses chan<- svc.Status) (specific bool, code uint32) {
	ctx, stop := context.WithCancelCause(s.ctx)
	defer stop(nil)
	phases := make(chan phase)
	result := make(chan error, 1)
	go func() { result <- s.run(ctx, func(p phase) { phases <- p }) }()

	// The manager takes a pending service for hung unless its checkpoint moves.
	const waitHintMillis = 10_000
	progress := time.NewTicker(time.Second)
	defer progress.Stop()

	status := svc.Status{State: svc.StartPending, WaitHint: waitHintMillis}
	statuses <- status
	for {
		select {
		case s.err = <-result:
			if s.err != nil {
				return true, 1
			}
			return false, 0
		case p := <-phases:
			status = svc.Status{State: svc.StopPending, WaitHint: waitHintMillis}
			if p == phaseRunning {
				status = svc.Status{State: svc.Running, Accepts: svc.AcceptStop | svc.AcceptPreShutdown}
			}
		case request := <-requests:
			if request.Cmd == svc.Stop || request.Cmd == svc.PreShutdown {
				stop(errors.New("the Windows service manager asked for a stop"))
			}
		case <-progress.C:
			if status.State == svc.Running {
				continue
			}
			status.CheckPoint++
		}
		statuses <- status
	}
}
