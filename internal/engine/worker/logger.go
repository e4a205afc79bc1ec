package worker

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/errand/errand/internal/engine/job"
)

// Logger returns a logger that writes to the job's log.
func (a *Attempt) Logger() *slog.Logger {
	out := &lineWriter{attempt: a}
	var h slog.Handler = &logHandler{out, slog.NewTextHandler(&out.attrs, attrsOnly)}
	if echo := a.runner.Echo; echo != nil {
		h = slog.NewMultiHandler(h, echo.WithAttrs([]slog.Attr{
			slog.String("job", job.Show(a.Job.ID)), slog.String("kind", a.Job.Kind),
		}))
	}
	return slog.New(h)
}

var attrsOnly = &slog.HandlerOptions{ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
	if _, isLevel := a.Value.Any().(slog.Level); len(groups) == 0 && (a.Key == slog.LevelKey && isLevel || a.Key == slog.MessageKey && a.Value.String() == "") {
		return slog.Attr{}
	}
	return a
}}

// logHandler makes a line of the message as it is and the attributes as slog's
// text handler writes them. It keeps every level.
type logHandler struct {
	out  *lineWriter
	text slog.Handler
}

type lineWriter struct {
	attempt *Attempt
	mu      sync.Mutex
	attrs   bytes.Buffer
}

func (h *logHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &logHandler{h.out, h.text.WithAttrs(attrs)}
}

func (h *logHandler) WithGroup(name string) slog.Handler {
	return &logHandler{h.out, h.text.WithGroup(name)}
}

func (h *logHandler) Handle(ctx context.Context, r slog.Record) error {
	line := r.Message
	r.Time, r.Message = time.Time{}, ""
	h.out.mu.Lock()
	defer h.out.mu.Unlock()
	h.out.attrs.Reset()
	err := h.text.Handle(ctx, r)
	if attrs := bytes.TrimSpace(h.out.attrs.Bytes()); len(attrs) > 0 {
		line += " " + string(attrs)
	}
	h.out.attempt.Log(r.Level, line)
	return err
}
