package host

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"sync"
	"time"
)

// A ReadyChecker is a service that can be running and yet unable to work, as
// when its database is down. While Run is under way, [Host.Readiness] calls
// Ready for each request, perhaps concurrently, and fails if it returns an error.
type ReadyChecker interface {
	Ready(ctx context.Context) error
}

const readyTimeout = 5 * time.Second

// Probes are often open to anyone, so a report has states and no error texts.
type healthReport struct {
	OK       bool            `json:"ok"`
	Host     phase           `json:"host"`
	Services []serviceHealth `json:"services"`
}

type serviceHealth struct {
	Name     string `json:"name"`
	State    state  `json:"state"`
	Restarts int    `json:"restarts,omitempty"`
}

// Liveness returns a handler that answers 200 unless a failure is stopping the
// host, and then 503. The body lists the state of each service as JSON.
func (h *Host) Liveness() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		report, _ := h.health()
		report.OK = h.result() == nil
		report.write(w)
	})
}

// Readiness returns a handler that answers 200 from the moment every service
// has started until the shutdown begins, except while a service waits to
// restart or a [ReadyChecker] objects. Otherwise it answers 503. The body is
// like that of Liveness; a checker's error goes to the log only.
func (h *Host) Readiness() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
		defer cancel()

		report, units := h.health()
		report.OK = report.Host == phaseRunning
		var checks sync.WaitGroup
		for i, u := range units {
			if service := &report.Services[i]; report.OK && service.State == stateRunning {
				checks.Go(func() { service.State = u.checkReady(ctx, h.log()) })
			}
		}
		checks.Wait()
		for i, service := range report.Services {
			fine := service.State == stateRunning || service.State == stateFinished
			report.OK = report.OK && (fine || units[i].policy == ignore)
		}
		report.write(w)
	})
}

func (h *Host) health() (healthReport, []*unit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	report := healthReport{Host: h.phase, Services: make([]serviceHealth, len(h.units))}
	if h.phase == phaseNew {
		report.Host = phaseStarting
	}
	for i, u := range h.units {
		u.mu.Lock()
		report.Services[i] = serviceHealth{u.name, u.state, u.restarts}
		u.mu.Unlock()
	}
	return report, h.units
}

func (u *unit) checkReady(ctx context.Context, log *slog.Logger) state {
	checker, ok := u.service.(ReadyChecker)
	if !ok {
		return stateRunning
	}
	err := protect(ctx, checker.Ready)

	u.mu.Lock()
	changed := u.unready != (err != nil)
	u.unready = err != nil
	u.mu.Unlock()

	if err != nil {
		if changed {
			log.With(ServiceKey, u.name).Warn("service is not ready", "error", err)
		}
		return stateNotReady
	}
	if changed {
		log.With(ServiceKey, u.name).Info("service is ready again")
	}
	return stateRunning
}

func (r healthReport) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if !r.OK {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(r) // It fails only if the prober has gone.
}
