package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

// maxDetail keeps an error from echoing a huge request.
const maxDetail = 500

func newProblem(status int, detail string) *huma.ErrorModel {
	return &huma.ErrorModel{Status: status, Title: http.StatusText(status), Detail: clip(detail, maxDetail)}
}

func invalid(detail string) error { return newProblem(http.StatusUnprocessableEntity, detail) }

// problemOf gives an error its status. What the client did not refuse is the store's failure.
func problemOf(err error) *huma.ErrorModel {
	if problem, ok := errors.AsType[*huma.ErrorModel](err); ok {
		return problem
	}
	switch detail := strings.TrimPrefix(err.Error(), "errand: "); {
	case errors.Is(err, errand.ErrInvalid):
		return newProblem(http.StatusUnprocessableEntity, detail)
	case errors.Is(err, errand.ErrNotFound):
		return newProblem(http.StatusNotFound, detail)
	case errors.Is(err, errand.ErrState):
		return newProblem(http.StatusConflict, detail)
	case errors.Is(err, store.ErrUnknown):
		return newProblem(http.StatusServiceUnavailable, "the store is not answering, and did not say whether the change was made")
	case errors.Is(err, store.ErrFull):
		return newProblem(http.StatusServiceUnavailable, "the store is full")
	case errors.Is(err, context.DeadlineExceeded):
		return newProblem(http.StatusServiceUnavailable, "the store is not answering in time")
	default:
		return newProblem(http.StatusServiceUnavailable, "the store is not answering; the server's log has the cause")
	}
}

// report is problemOf that also logs a failure of the store. A driver's text can name
// the database's host and user, so it goes only there.
func (h *Handler) report(ctx context.Context, err error) *huma.ErrorModel {
	problem := problemOf(err)
	if problem.Status == http.StatusServiceUnavailable && !errors.Is(err, context.Canceled) {
		h.log.WarnContext(ctx, "errand: the store failed a web request", "error", err)
	}
	return problem
}

// tidyProblem puts the cause of huma's own refusals into their detail, and drops
// their copy of the input, which may be huge or secret.
func tidyProblem(_ huma.Context, _ string, body any) (any, error) {
	problem, ok := body.(*huma.ErrorModel)
	if !ok || len(problem.Errors) == 0 {
		return body, nil
	}
	cause := problem.Errors[0]
	if strings.HasPrefix(cause.Message, huma.ErrUnknownContentType.Error()) {
		return newProblem(problem.Status, "send the body with Content-Type: application/json, as curl --json does"), nil
	}
	return newProblem(problem.Status, strings.TrimPrefix(cause.Location+": "+cause.Message, ": ")), nil
}

func (h *Handler) refuse(w http.ResponseWriter, r *http.Request, status int, why string) {
	h.fail(w, r, newProblem(status, why))
}

// fail answers programs with a problem document, and people with a page.
func (h *Handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	switch problem := h.report(r.Context(), err); {
	case strings.HasPrefix(r.URL.Path, apiRoot+"/"):
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(problem.Status)
		_ = json.NewEncoder(w).Encode(problem) // the caller has gone
	case problem.Status == http.StatusUnauthorized:
		h.showSignIn(w, r, problem.Status, signInForm{Next: strings.TrimPrefix(r.URL.RequestURI(), "/")})
	default:
		h.showProblem(w, r, problem)
	}
}
