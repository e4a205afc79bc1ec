package problem

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
	"github.com/errand/errand/web/internal/words"
)

// maxDetail keeps an error from echoing a huge request.
const maxDetail = 500

// New returns a problem with an HTTP status.
func New(status int, detail string) *huma.ErrorModel {
	return &huma.ErrorModel{Status: status, Title: http.StatusText(status), Detail: words.Clip(detail, maxDetail)}
}

// Invalid returns the problem of a request that is well-formed but wrong.
func Invalid(detail string) error { return New(http.StatusUnprocessableEntity, detail) }

// BadValue is [Invalid] for one named value.
func BadValue(name, text string, why error) error {
	return Invalid(fmt.Sprintf("%s: %.60q: %v", name, text, why))
}

// Parse reads a named value unless its text is empty. Its error is a [BadValue].
func Parse[T any](into *T, name, text string, parse func(string) (T, error)) (err error) {
	if text == "" {
		return nil
	}
	if *into, err = parse(text); err != nil {
		return BadValue(name, text, err)
	}
	return nil
}

// Of gives an error its status. Any error but a refusal counts as a failure of the store.
func Of(err error) *huma.ErrorModel {
	if problem, ok := errors.AsType[*huma.ErrorModel](err); ok {
		return problem
	}
	switch detail := strings.TrimPrefix(err.Error(), "errand: "); {
	case errors.Is(err, errand.ErrInvalid):
		return New(http.StatusUnprocessableEntity, detail)
	case errors.Is(err, errand.ErrNotFound):
		return New(http.StatusNotFound, detail)
	case errors.Is(err, errand.ErrState):
		return New(http.StatusConflict, detail)
	case errors.Is(err, store.ErrUnknown):
		return New(http.StatusServiceUnavailable, "the store is not answering, and did not say whether the change was made")
	case errors.Is(err, store.ErrFull):
		return New(http.StatusServiceUnavailable, "the store is full")
	case errors.Is(err, context.DeadlineExceeded):
		return New(http.StatusServiceUnavailable, "the store is not answering in time")
	default:
		return New(http.StatusServiceUnavailable, "the store is not answering; the server's log has the cause")
	}
}

// Report is [Of], and also logs a failure of the store. A driver's text can name
// the database's host and user, so that text goes only to the log.
func Report(ctx context.Context, log *slog.Logger, err error) *huma.ErrorModel {
	problem := Of(err)
	if problem.Status == http.StatusServiceUnavailable && !errors.Is(err, context.Canceled) {
		log.WarnContext(ctx, "errand: the store failed a web request", "error", err)
	}
	return problem
}
