package web

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/script"
	"github.com/errand/errand/web/internal/api"
	"github.com/errand/errand/web/internal/lookup"
)

const maxRelatives = 20

type jobPage struct {
	*errand.Job
	Actions            []api.Action
	Runs               []attempt // newest first
	Before, After      errand.Page
	Graph              graph
	Census             census // Only a batch has one.
	States             []errand.State
	MayGiveUp, MayMove bool
	Editable           *shownJSON  // It has the arguments, if a copy can run with others.
	Script             *scriptView // It is set if the job is a run of a script.
}

// An attempt is one run of a handler, as the job's history tells it.
type attempt struct {
	Number  int
	Start   time.Time
	Took    time.Duration
	Server  string
	Outcome errand.Event // zero while it runs
}

func (h *Handler) jobPage(r *http.Request, fr *frame) (p jobPage, err error) {
	ctx := r.Context()
	if p.Job, err = lookup.Job(ctx, h.client, r.PathValue("id")); err != nil {
		return p, err
	}
	fr.Title, p.Actions, p.Runs = p.Kind+" "+shortID(p.ID), actionsOn(p.Job), attemptsOf(p.History)
	p.MayMove = slices.Contains(operator.Reschedulable, p.State) && p.Cancelling == ""
	p.MayGiveUp = !p.Batch.IsZero() && slices.Contains(operator.Abandonable, p.State)
	if p.Members == nil && p.State.Final() && p.State != errand.Skipped {
		if args := showJSON(p.MaskedArgs()); !args.Clipped {
			p.Editable = &args
		}
	}
	if ref, ok := script.RefOfKind(p.Kind); ok && h.scripts != nil {
		p.Script = new(newScriptView(script.Info{Ref: ref}))
	}
	if len(p.Parents) > 0 {
		if p.Before, err = h.client.Find(ctx, errand.Filter{IDs: p.Parents, Limit: maxRelatives}); err != nil {
			return p, err
		}
	}
	if p.After, err = h.client.Find(ctx, errand.Filter{ChildOf: p.ID, Limit: maxRelatives, MaxScan: lookup.Stride}); err != nil || p.Members == nil {
		return p, err
	}
	p.MayGiveUp, p.States = p.State.Final() && p.Members.Failed+p.Members.Cancelled > 0, errand.States()
	if p.Census, err = h.takeCensus(ctx, p.Job); err != nil {
		return p, err
	}
	members, err := (&lookup.Search{Filter: errand.Filter{Batch: p.ID}}).Next(ctx, h.client, maxDrawn)
	members = append(members, p.Census.Holding...)
	slices.SortFunc(members, func(a, b *errand.Job) int { return b.ID.Compare(a.ID) })
	p.Graph = draw(p.ID, slices.CompactFunc(members, func(a, b *errand.Job) bool { return a.ID == b.ID }))
	return p, err
}

func attemptsOf(history []errand.Event) (runs []attempt) {
	for i, e := range history {
		if e.State != errand.Running {
			continue
		}
		r := attempt{Number: len(runs) + 1, Start: e.Time, Took: time.Since(e.Time)}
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
