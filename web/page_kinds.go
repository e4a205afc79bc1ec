package web

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/web/internal/problem"
)

type kindRow struct{ errand.KindStats }

func (k kindRow) Attempts() int64 { return k.Succeeded + k.Failed }

type kindsPage struct {
	listing[kindRow]
	Span string
}

func (h *Handler) kindsPage(r *http.Request, _ *frame) (p kindsPage, err error) {
	p.Span = cmp.Or(r.URL.Query().Get("span"), "day")
	if h.cache.KindStats[p.Span] == nil {
		return p, problem.Invalid("span is day or month")
	}
	stats, err := h.cache.KindStats[p.Span](r.Context())
	rows := jsonview.List(stats, func(k errand.KindStats) kindRow { return kindRow{k} })
	p.listing = listingOf(r, rows, func(k kindRow) string { return k.Kind })
	return p, err
}

type kindPage struct {
	Name      string
	Counts    errand.Counts
	States    []errand.State
	Spans     []kindSpan
	Published bool
	Form      argsForm
}

type kindSpan struct {
	Title string
	kindRow
}

func (h *Handler) kindPage(r *http.Request, fr *frame) (p kindPage, err error) {
	p = kindPage{Name: r.URL.Query().Get("name"), States: errand.States()}
	fr.Title = p.Name
	p.Counts = slices.DeleteFunc(slices.Clone(fr.Counts), func(c errand.Count) bool { return c.Kind != p.Name })
	for _, span := range []struct{ name, title string }{{"day", "Last 24 hours"}, {"month", "Last 30 days"}} {
		stats, err := h.cache.KindStats[span.name](r.Context())
		if err != nil {
			return p, err
		}
		shown := kindSpan{Title: span.title}
		if i := slices.IndexFunc(stats, func(k errand.KindStats) bool { return k.Kind == p.Name }); i >= 0 {
			shown.KindStats = stats[i]
		}
		p.Spans = append(p.Spans, shown)
	}
	shape, err := operator.Shape(r.Context(), h.client, p.Name)
	p.Published, p.Form = err == nil, formFor(shape)
	if errors.Is(err, errand.ErrNotFound) && (len(p.Counts) > 0 || p.Spans[1].Attempts() > 0) {
		return p, nil
	}
	return p, err
}

// An argsForm has a field for each member of a kind's arguments, or if those are no object, one for them all.
type argsForm struct {
	Whole  bool
	Fields []argsField
}

type argsField struct {
	Name string
	payload.Type
	Secret bool
	Sample string // of JSON, for a field that takes that
}

func formFor(shape payload.Shape) (form argsForm) {
	if len(shape) == 0 || shape[0].Is != payload.Object {
		whole := argsField{Name: "Arguments", Type: shape.At(0), Sample: shape.Sample(0)}
		return argsForm{true, []argsField{whole}}
	}
	for _, f := range shape[0].Fields {
		form.Fields = append(form.Fields, argsField{f.Name, shape.At(f.Type), f.Secret, shape.Sample(f.Type)})
	}
	return form
}
