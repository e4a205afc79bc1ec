package web

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/script"
	"github.com/errand/errand/web/internal/lookup"
)

func refOf(r *http.Request) script.Ref {
	return script.Ref{Name: r.PathValue("script"), Type: script.Type(r.PathValue("type"))}
}

// A badge is a status in plain words, with the colour of a job's state.
type badge struct {
	Words string
	Tone  errand.State
}

var badges = map[script.Status]badge{
	script.Unable:           {"Cannot run", errand.Failed},
	script.Ready:            {"Ready", errand.Succeeded},
	script.Initializing:     {"Preparing", errand.Enqueued},
	script.Starting:         {"Starting", errand.Enqueued},
	script.Running:          {"Running", errand.Running},
	script.PendingRestart:   {"Restarting", errand.Retrying},
	script.InactiveInstance: {"Standing by", errand.Scheduled},
	script.Stopping:         {"Stopping", errand.Retrying},
	script.Stopped:          {"Stopped", errand.Cancelled},
}

func badgeOf(status script.Status) badge { return cmp.Or(badges[status], badge{Words: string(status)}) }

type scriptView struct {
	jsonview.Script
	Path, Kind string
}

func newScriptView(info script.Info) scriptView {
	return scriptView{jsonview.NewScript(info), lookup.ScriptPath(info.Ref), info.Kind()}
}

// When returns the schedule of a script that has one, as its author wrote it.
func (v scriptView) When() string {
	if v.Current != nil {
		return v.Current.Schedule
	}
	return v.Schedule.Spec
}

// Count returns how many servers have the given status.
func (v scriptView) Count(status script.Status) (n int) {
	for _, s := range v.Servers {
		if s.Status == status {
			n++
		}
	}
	return n
}

func (h *Handler) scriptsPage(r *http.Request, _ *frame) (listing[scriptView], error) {
	scripts, err := h.cache.Scripts(r.Context())
	return listingOf(r, jsonview.List(scripts, newScriptView), func(s scriptView) string { return s.Name }), err
}

type scriptPage struct {
	scriptView
	Runs  []jsonview.Run
	Shown *jsonview.Run // the run whose log is shown
}

// Editable reports whether its settings can be changed here.
func (v scriptView) Editable() bool { return v.Current != nil && v.Current.Folder == "" }

// Overlaps returns the choices of its schedule's form.
func (scriptPage) Overlaps() []string { return notation.OverlapNames }

// A rollback is an earlier version, with what its button needs.
type rollback struct {
	jsonview.Version
	Path, From string
	InList     bool
}

// Rollback returns the rollback to the previous version, if there is one.
func (p scriptPage) Rollback() *rollback {
	if p.Previous == nil {
		return nil
	}
	return &rollback{*p.Previous, p.Path, p.Current.Digest, false}
}

// Rollbacks returns a rollback for each earlier version.
func (p scriptPage) Rollbacks() []rollback {
	return jsonview.List(p.Earlier, func(v jsonview.Version) rollback { return rollback{v, p.Path, p.Current.Digest, true} })
}

// Skips returns its schedule's skipped ticks, newest first.
func (p scriptPage) Skips() []jsonview.SkippedTick {
	if p.Schedule == nil {
		return nil
	}
	skips := slices.Clone(p.Schedule.Skipped)
	slices.Reverse(skips)
	return skips
}

func (h *Handler) scriptPage(r *http.Request, fr *frame) (p scriptPage, err error) {
	info, err := h.scripts.Get(r.Context(), refOf(r))
	if err != nil {
		return p, err
	}
	fr.Title, p.scriptView = info.Name, newScriptView(info)
	if info.LastRun == nil {
		return p, nil
	}
	// Its runs outlast a withdrawn script, which History would not find.
	runs, err := h.client.Find(r.Context(), errand.Filter{Kinds: []string{info.Kind()}, Limit: maxRelatives})
	p.Runs = jsonview.List(runs.Jobs, func(j *errand.Job) jsonview.Run { return jsonview.NewRun(script.RunOf(j)) })
	slices.SortStableFunc(p.Runs, func(a, b jsonview.Run) int { return b.Created.Compare(a.Created) })
	if i := slices.IndexFunc(p.Runs, func(r jsonview.Run) bool { return r.State == errand.Running }); i >= 0 {
		p.Shown = &p.Runs[i]
	} else if i := slices.IndexFunc(p.Runs, func(r jsonview.Run) bool { return !r.Start.IsZero() }); i >= 0 {
		p.Shown = &p.Runs[i]
	}
	return p, err
}
