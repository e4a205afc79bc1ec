package web

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

type logPage struct {
	Lines []logLine `json:"lines"`
	From  int64     `json:"from" doc:"Where this page starts."`
	Next  int64     `json:"next" doc:"Where to go on from."`
	Size  int64     `json:"size" doc:"Where the log ends for now."`
	Done  bool      `json:"done" doc:"The job has ended and nothing is left to read."`
}

type logLine struct {
	Time   time.Time `json:"time"`
	Level  string    `json:"level"`
	Text   string    `json:"text"`
	Server string    `json:"server,omitempty" doc:"Only in a script's log."`
}

// A logReader reads a job's or a script's log from a position.
type logReader func(ctx context.Context, from int64) (logPage, error)

func (h *Handler) jobLog(idText string) logReader {
	return func(ctx context.Context, from int64) (logPage, error) {
		id, err := parseID("id", idText)
		if err != nil {
			return logPage{}, err
		}
		page, err := h.client.Log(ctx, id, from)
		lines := convert(page.Lines, func(l errand.LogLine) logLine { return logLine{l.Time, l.Level.String(), l.Text, ""} })
		return logPage{lines, from, page.Next, page.Size, page.Done}, err
	}
}

func scriptLog(log script.Log) logReader {
	return func(ctx context.Context, from int64) (logPage, error) {
		page, err := log.Read(ctx, from)
		lines := convert(page.Lines, func(l script.LogLine) logLine { return logLine{l.Time, l.Level.String(), l.Text, l.Server} })
		return logPage{lines, from, page.Next, page.Size, page.Done}, err
	}
}

// page counts a negative position from the end.
func (read logReader) page(ctx context.Context, from int64) (logPage, error) {
	if from < 0 {
		end, err := read(ctx, math.MaxInt64)
		if err != nil {
			return end, err
		}
		from = max(0, end.Size+from)
	}
	return read(ctx, from)
}

func (h *Handler) wholeJobLog(w http.ResponseWriter, r *http.Request) {
	h.wholeLog(w, r, h.jobLog(r.PathValue("id")))
}

func (h *Handler) wholeScriptLog(w http.ResponseWriter, r *http.Request) {
	log, err := h.scripts.Log(r.Context(), refOf(r))
	if err != nil {
		h.fail(w, r, err)
		return
	}
	h.wholeLog(w, r, scriptLog(log))
}

// wholeLog writes a log, as far as it goes now, as plain text.
func (h *Handler) wholeLog(w http.ResponseWriter, r *http.Request, read logReader) {
	page, err := read(r.Context(), 0)
	if err != nil {
		h.fail(w, r, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out := bufio.NewWriter(w)
	defer out.Flush()
	for end := page.Size; ; {
		for _, line := range page.Lines {
			text := strings.TrimPrefix("["+line.Server+"] ", "[] ") + line.Text
			fmt.Fprintf(out, "%s %-5s %s\n", line.Time.UTC().Format("2006-01-02T15:04:05.000Z"), line.Level, visible(text))
		}
		if page.Next >= end || len(page.Lines) == 0 {
			return
		}
		if page, err = read(r.Context(), page.Next); err != nil {
			fmt.Fprintf(out, "[the rest cannot be read: %s]\n", problemOf(err).Detail)
			return
		}
	}
}
