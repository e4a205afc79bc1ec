package web

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/errand/errand/internal/jsonview"
	"github.com/errand/errand/script"
)

type uploadInput struct {
	Type     script.Type `path:"type" enum:"triggered,continuous"`
	Name     string      `path:"script" doc:"Up to 100 bytes of letters, digits, spaces and -_.,+@()."`
	File     string      `query:"file" required:"true" doc:"The file's name, such as run.py. One that ends in .zip is unpacked."`
	Scale    string      `query:"scale" enum:"all,single" doc:"For one continuous file: on all servers, the default, or on one."`
	Schedule string      `query:"schedule" doc:"For one triggered file: its schedule, as in settings.job."`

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

// fileSettings is the settings.job of a script that is one file.
type fileSettings struct {
	Single   bool   `json:"is_singleton,omitzero"`
	Schedule string `json:"schedule,omitzero"`
}

func (h *Handler) deployScript(ctx context.Context, in *uploadInput) (*body[jsonview.Deployment], error) {
	ref, name := script.Ref{Name: in.Name, Type: in.Type}, path.Base(strings.ReplaceAll(in.File, `\`, "/"))
	settings := fileSettings{in.Scale == scaleSingle, in.Schedule}
	switch {
	case in.form:
		return nil, newProblem(http.StatusUnsupportedMediaType, "the body is a multipart form; send the file's own bytes, as curl -T FILE does")
	case in.size > script.MaxBundleBytes:
		return nil, newProblem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the file is over the limit of %d MiB", script.MaxBundleBytes>>20))
	case in.Scale != "" && in.Type != script.Continuous:
		return nil, errNoScale
	case in.Schedule != "" && in.Type != script.Triggered:
		return nil, invalid("only a triggered script has a schedule")
	case in.Scale+in.Schedule != "" && strings.EqualFold(path.Ext(name), ".zip"):
		return nil, invalid("a zip's scale and schedule are is_singleton and schedule in its own settings.job")
	case settings == fileSettings{}:
		return answerDeployment(h.scripts.Deploy(ctx, ref, script.FromReader(name, in.content)))
	}
	// One deploy, since between two a single instance would start on every server.
	archive, w := io.Pipe()
	var packing sync.WaitGroup
	defer packing.Wait()
	defer archive.Close()
	packing.Go(func() { w.CloseWithError(settings.pack(w, name, in.content)) })
	return answerDeployment(h.scripts.Deploy(ctx, ref, script.FromZip(archive)))
}

// pack writes a zip of the settings and one file.
func (s fileSettings) pack(w io.Writer, name string, content io.Reader) error {
	archive := zip.NewWriter(w)
	entry, err := archive.Create("settings.job")
	if err == nil {
		err = json.NewEncoder(entry).Encode(s)
	}
	if err == nil {
		entry, err = archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
	}
	if err == nil {
		_, err = io.Copy(entry, content)
	}
	if err != nil {
		return err
	}
	return archive.Close()
}
