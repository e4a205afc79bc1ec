package web

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"

	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/script"
	"github.com/errand/errand/web/internal/problem"
)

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
		fmt.Fprintf(out, "[the rest cannot be read: %s]\n", problem.Report(r.Context(), h.log, err).Detail)
	} else if err != nil {
		h.fail(w, r, err)
	}
}
