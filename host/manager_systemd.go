//go:build !windows

package host

import (
	"context"
	"log/slog"
	"sync"

	"github.com/coreos/go-systemd/v22/daemon"
)

// underManager calls run and keeps systemd informed. It does nothing more than
// call run if the environment names no socket to write to.
func underManager(ctx context.Context, log *slog.Logger, run runFunc) error {
	var warned sync.Once
	notify := func(message string) {
		if _, err := daemon.SdNotify(false, message); err != nil {
			warned.Do(func() { log.Warn("cannot notify systemd", "error", err) })
		}
	}

	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		log.Warn("cannot read the systemd watchdog's settings", "error", err)
	}
	if limit > 0 {
		// Pings go on through the shutdown, which may outlast the watchdog's limit.
		pinging, stop := context.WithCancel(context.Background())
		defer stop()
		go repeat(pinging, limit/2, func() { notify(daemon.SdNotifyWatchdog) })
	}

	return run(ctx, func(p phase) {
		switch p {
		case phaseRunning:
			notify(daemon.SdNotifyReady)
		case phaseStopping:
			notify(daemon.SdNotifyStopping)
		}
	})
}
