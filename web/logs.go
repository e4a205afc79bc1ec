package web

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"net/http"
	"strings"

	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/script"
)

type logPage struct {
	Lines []jsonview.LogLine `json:"lines"`
	From  int64              `json:"from" doc:"Where this page starts."`
	Next  int64              `json:"next" doc:"Where to go on from."`
	Size  int64              `json:"size" doc:"Where the log ends for now."`
	Done  bool               `json:"done" doc:"The job has ended and nothing is left to read."`
}

// readLogPage counts a negative position from the end.
func readLogPage(ctx context.Context, log script.Log, from int64) (logPage, error) {
	if from < 0 {
		end, err := log.Read(ctx, math.MaxInt64)
		if err != nil {
			return logPage{}, err
		}
		from = max(0, end.Size+from)
	}
	page, err := log.Read(ctx, from)
	return logPage{jsonview.List(page.Lines, jsonview.NewLogLine), from, page.Next, page.Size, page.Done}, err
}

func (h *Handler) wholeJobLog(w http.ResponseWriter, r *http.Request) {
	id, err := notation.ID(r.PathValue("id"))
	if err != nil {
		h.fail(w, r, err)
		return
	}
	h.wholeLog(w, r, jsonview.JobLog(h.client, id))
}

func (h *Handler) wholeScriptLog(w http.ResponseWriter, r *http.Request) {
	log, err := h.scripts.Log(r.Context(), refOf(r))
	if err != nil {
		h.fail(w, r, err)
		return
	}
	h.wholeLog(w, r, log)
}

// wholeLog writes a log, as far as it goes now, as plain text.
func (h *Handler) wholeLog(w http.ResponseWriter, r *http.Request, log script.Log) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out, began := bufio.NewWriter(w), false
	defer out.Flush()
	err := log.Each(r.Context(), 0, func(line script.LogLine) error {
		began = true
		text := strings.TrimPrefix("["+line.Server+"] ", "[] ") + line.Text
		_, err := fmt.Fprintf(out, "%s %-5s %s\n", line.Time.UTC().Format("2006-01-02T15:04:05.000Z"), line.Level, visible(text))
		return err
	})
	if err != nil && began {
		fmt.Fprintf(out, "[the rest cannot be read: %s]\n", h.report(r.Context(), err).Detail)
	} else if err != nil {
		h.fail(w, r, err)
	}
}
