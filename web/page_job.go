package web

import (
	"bufio"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/errand/errand"
)

const maxRelatives = 20

type jobPage struct {
	*errand.Job
	Actions           []action
	Runs              []run // newest first
	Before, After     errand.Page
	Graph             graph
	FailedMembers     []*errand.Job
	UnfinishedMembers int
}

// A run is an attempt, as the job's history tells it.
type run struct {
	Number  int
	Start   time.Time
	Took    time.Duration
	Server  string
	Outcome errand.Event // zero while it runs
}

func (h *Handler) jobPage(r *http.Request, fr *frame) (p jobPage, err error) {
	ctx := r.Context()
	if p.Job, err = h.job(ctx, r.PathValue("id")); err != nil {
		return p, err
	}
	fr.Title, p.Actions, p.Runs = p.Kind+" "+shortID(p.ID), actionsFor(p.State), runsOf(p.History)
	if len(p.Parents) > 0 {
		if p.Before, err = h.client.Find(ctx, errand.Filter{IDs: p.Parents, Limit: maxRelatives}); err != nil {
			return p, err
		}
	}
	if p.After, err = h.client.Find(ctx, errand.Filter{ChildOf: p.ID, Limit: maxRelatives, MaxScan: stride}); err != nil || p.Members == nil {
		return p, err
	}
	m := p.Members
	p.UnfinishedMembers = m.Total - m.Succeeded - m.Failed - m.Cancelled - m.Skipped
	if p.State == errand.Succeeded {
		p.Actions = slices.DeleteFunc(p.Actions, func(a action) bool { return a.Name == "requeue" }) // a batch has no copy
	}
	members, err := (&search{Filter: errand.Filter{Batch: p.ID}}).next(ctx, h.client, maxDrawn)
	p.Graph = draw(p.ID, members)
	for _, member := range members {
		if member.State == errand.Failed && len(p.FailedMembers) < maxRelatives {
			p.FailedMembers = append(p.FailedMembers, member)
		}
	}
	return p, err
}

func runsOf(history []errand.Event) (runs []run) {
	for i, e := range history {
		if e.State != errand.Running {
			continue
		}
		r := run{Number: len(runs) + 1, Start: e.Time, Took: time.Since(e.Time)}
		if i+1 < len(history) {
			r.Outcome = history[i+1]
			r.Took = r.Outcome.Time.Sub(e.Time)
		}
		r.Server = cmp.Or(e.Server, r.Outcome.Server)
		runs = append(runs, r)
	}
	slices.Reverse(runs)
	return runs
}

// wholeLog writes a job's log, as far as it goes now, as plain text.
func (h *Handler) wholeLog(w http.ResponseWriter, r *http.Request) {
	id, err := parseID("id", r.PathValue("id"))
	var page errand.LogPage
	if err == nil {
		page, err = h.client.Log(r.Context(), id, 0)
	}
	if err != nil {
		h.fail(w, r, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out := bufio.NewWriter(w)
	defer out.Flush()
	for end := page.Size; ; {
		for _, line := range page.Lines {
			fmt.Fprintf(out, "%s %-5s %s\n", line.Time.UTC().Format("2006-01-02T15:04:05.000Z"), line.Level, visible(line.Text))
		}
		if page.Next >= end || len(page.Lines) == 0 {
			return
		}
		if page, err = h.client.Log(r.Context(), id, page.Next); err != nil {
			fmt.Fprintf(out, "[the rest cannot be read: %s]\n", problemOf(err).Detail)
			return
		}
	}
}
