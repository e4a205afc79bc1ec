package kudu

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

const (
	hookTimeout = 10 * time.Second
	// maxLastContext keeps the record of all hooks small.
	maxLastContext = 4 << 10
)

// finishedKind is enqueued by the commit that ends a run, so no crash loses it.
var finishedKind = errand.Define[errand.Alert]("kudu-job-finished")

// HandleHooks has server deliver TriggeredJobFinished to the web hooks. At least
// one server of the store must.
func HandleHooks(client *errand.Client, server *errand.Server) {
	finishedKind.Handle(server, newHooks(client).runEnded)
}

func (h *hooks) runEnded(ctx context.Context, alert errand.Alert) error {
	ref, _ := script.RefOfKind(alert.Kind)
	info, badScript := h.scripts.Get(ctx, ref)
	ended, badJob := h.jobs.Job(ctx, alert.Job)
	if err := errors.Join(badScript, badJob); errors.Is(err, errand.ErrNotFound) {
		return nil // The run or its script has been deleted.
	} else if err != nil {
		return err
	}
	r := script.RunOf(ended)
	return h.send(ctx, jobFinished, func(base string) []byte {
		body, _ := json.Marshal(newRun(base, info.Ref, &r).hookRun) // It has only strings, which always encode.
		return body
	})
}

// send posts to each of an event's hooks once. A failure is stored with the
// hook and is not returned, since Kudu does not try again.
func (h *hooks) send(ctx context.Context, event string, body func(base string) []byte) error {
	list, err := h.load(ctx)
	if err != nil {
		return err
	}
	var sending sync.WaitGroup
	for _, target := range list.of(event) {
		sending.Go(func() {
			if err := h.deliver(ctx, &target.Hook, body(target.Base)); err != nil {
				errand.Logger(ctx).Warn("errand: a hook's outcome was not stored", "hook", target.Hook.ID, "error", err)
			}
		})
	}
	sending.Wait()
	return nil
}

func (h *hooks) deliver(ctx context.Context, target *hook, body []byte) error {
	status, reason := "Failure", ""
	switch code, err := postJSON(ctx, target, body); {
	case err != nil:
		reason = err.Error()
	case code == http.StatusGone:
		return h.delete(ctx, target.ID)
	default:
		reason = http.StatusText(code)
		status = strings.ReplaceAll(reason, " ", "")
	}
	if len(body) > maxLastContext {
		body = nil
	}
	return h.change(ctx, func(l *hookList) error {
		if i := l.index(target.ID); i >= 0 {
			stored := &l.Hooks[i].Hook
			stored.LastStatus, stored.LastReason, stored.LastDatetime, stored.LastContext = &status, &reason, dateTime(time.Now()), body
		}
		return nil
	})
}

func postJSON(ctx context.Context, target *hook, body []byte) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.URL, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{
		Timeout: hookTimeout,
		// Following a redirect would turn the POST into a GET, and report that as delivered.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true,
			TLSClientConfig: &tls.Config{InsecureSkipVerify: target.InsecureSSL},
		},
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return response.StatusCode, nil
}
