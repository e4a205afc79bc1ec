package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/script"
)

type uploadInput struct {
	Type         script.Type `path:"type" enum:"triggered,continuous"`
	Name         string      `path:"script" doc:"Up to 100 bytes of letters, digits, spaces and -_.,+@()."`
	File         string      `query:"file" required:"true" doc:"The file's name, such as run.py. One that ends in .zip is unpacked."`
	Scale        string      `query:"scale" enum:"all,single" doc:"For one continuous file: on all servers, the default, or on one."`
	Schedule     string      `query:"schedule" doc:"For one triggered file: its schedule, as in settings.job. The current zone and policies stay with it."`
	Zone         string      `query:"zone" doc:"For one file: its IANA or Windows zone."`
	KeepSettings bool        `query:"keep_settings" doc:"Files with no settings.job get the current one, with the changes above."`
	Version      string      `query:"if_version" doc:"Answer 409, with what happened, unless this digest is the current version's."`

	content io.Reader
	size    int64 // 0 if it is not known
	form    bool
}

// Resolve takes the body as a stream, where huma would read it into memory.
func (in *uploadInput) Resolve(ctx huma.Context) []error {
	in.content = uploadReader{ctx.BodyReader()}
	in.size, _ = strconv.ParseInt(ctx.Header("Content-Length"), 10, 64)
	in.form = strings.HasPrefix(strings.ToLower(ctx.Header("Content-Type")), "multipart/")
	return nil
}

// uploadReader keeps a sender's failure from being taken for the store's.
type uploadReader struct{ io.Reader }

func (r uploadReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = newProblem(http.StatusBadRequest, "the upload was cut short: "+err.Error())
	}
	return n, err
}

func (h *Handler) deployScript(ctx context.Context, in *uploadInput) (*body[jsonview.Deployment], error) {
	options, query := script.DeployOptions{KeepSettings: in.KeepSettings}, callerOf(ctx).url.Query()
	if in.Scale != "" {
		options.Change.Singleton = new(in.Scale == scaleSingle)
	}
	// An empty one removes what would be kept.
	if in.Schedule != "" || in.KeepSettings && query.Has("schedule") {
		options.Change.Schedule = &in.Schedule
	}
	if in.Zone != "" || in.KeepSettings && query.Has("zone") {
		options.Change.Zone = &in.Zone
	}
	switch {
	case in.form:
		return nil, newProblem(http.StatusUnsupportedMediaType, "the body is a multipart form; send the file's own bytes, as curl -T FILE does")
	case in.size > script.MaxBundleBytes:
		return nil, newProblem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the file is over the limit of %d MiB", script.MaxBundleBytes>>20))
	case in.Scale+in.Schedule+in.Zone != "" && strings.EqualFold(path.Ext(in.File), ".zip"):
		return nil, invalid("a zip's scale, schedule and zone are is_singleton, schedule and zone in its own settings.job")
	}
	ref := script.Ref{Name: in.Name, Type: in.Type}
	return answerDeployment(h.scriptsAsSeen(ctx).DeployWith(ctx, ref, script.FromReader(in.File, in.content), options))
}
