package host

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func wantHealth(t *testing.T, handler http.Handler, status int, part string) {
	t.Helper()
	synctest.Wait()
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	if body := w.Body.String(); w.Code != status || !strings.Contains(body, part) || strings.Contains(body, "broken") {
		t.Errorf("got %d %s, want %d with %s and no error text", w.Code, body, status, part)
	}
}

func TestHealthFollowsTheLifeOfTheHost(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		a := r.probe("a")
		a.start, a.run = takes(time.Second), lingers(time.Second)
		r.probe("spare", IgnoreFailure()).run = broken
		wantHealth(t, r.Readiness(), 503, `{"name":"a","state":"waiting"}`)

		r.start()
		wantHealth(t, r.Readiness(), 503, `"host":"starting"`)
		wantHealth(t, r.Liveness(), 200, `{"name":"a","state":"starting"}`)

		time.Sleep(time.Second)
		wantHealth(t, r.Readiness(), 200, `{"name":"a","state":"running"},{"name":"spare","state":"failed"}`)

		r.signal()
		wantHealth(t, r.Readiness(), 503, `"host":"stopping"`)
		wantHealth(t, r.Liveness(), 200, `"ok":true`)
		if err := <-r.result; err != nil {
			t.Error(err)
		}
	})
}

func TestLivenessFailsWhileAFailureStopsTheHost(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.probe("a").run = lingers(time.Second)
		r.probe("b").run = broken
		r.start()
		wantHealth(t, r.Liveness(), 503, `{"name":"b","state":"failed"}`)
		wantError(t, <-r.result, "broken")
	})
}

func TestNotReadyWhileAServiceWaitsToRestart(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.probe("a", RestartOnFailure()).run = func(ctx context.Context) error {
			if r.events.count("ran") == 0 {
				return errBroken
			}
			return untilCancelled(ctx)
		}
		r.start()
		wantHealth(t, r.Readiness(), 503, `"state":"restarting"`)
		wantHealth(t, r.Liveness(), 200, `"state":"restarting"`)
		time.Sleep(time.Second)
		wantHealth(t, r.Readiness(), 200, `"state":"running","restarts":1`)
		r.stopCleanly()
	})
}

type checked struct {
	Func
	ready func(context.Context) error
}

func (c checked) Ready(ctx context.Context) error { return c.ready(ctx) }

func TestServiceReportsItselfNotReady(t *testing.T) {
	for text, check := range map[string]Func{"broken": broken, "oh no": panics, "deadline exceeded": untilCancelled} {
		bubble(t, func(t *testing.T, r *rig) {
			var mended atomic.Bool
			r.Add("db", checked{untilCancelled, func(ctx context.Context) error {
				if mended.Load() {
					return nil
				}
				return check(ctx)
			}})
			r.start()
			wantHealth(t, r.Readiness(), 503, `"state":"not ready"`)
			wantHealth(t, r.Readiness(), 503, `"state":"not ready"`)
			wantHealth(t, r.Liveness(), 200, `"state":"running"`)
			r.wantLogged(1, "not ready", "service=db", text)

			mended.Store(true)
			wantHealth(t, r.Readiness(), 200, `"state":"running"`)
			r.wantLogged(1, "ready again")
			r.stopCleanly()
		})
	}
}
