package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
)

const (
	apiRoot = "/api/v1"
	maxBody = 2 << 20 // the largest arguments, and room for the rest

	// Past these, the store counts as down.
	readTimeout  = 10 * time.Second
	writeTimeout = time.Minute

	uploadTimeout = time.Hour
)

func (h *Handler) addAPI() {
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: unmarshalStrictly}
	h.api = humago.NewWithPrefix(h.private, apiRoot, huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI:  "3.1.0",
			Info:     &huma.Info{Title: "errand", Version: "1", Description: "Enqueue, inspect and control background jobs."},
			Servers:  []*huma.Server{{URL: "."}}, // beside the document, whatever the prefix
			Security: []map[string][]string{{"token": {}}},
			Components: &huma.Components{
				Schemas:         huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer),
				SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
			},
		},
		Formats:       map[string]huma.Format{"application/json": format, "json": format},
		DefaultFormat: "application/json",
		Transformers:  []huma.Transformer{tidyProblem},
		// A misspelt filter must not widen a bulk action.
		RejectUnknownQueryParameters: true,
	})
	h.addEnqueueAPI()
	h.addJobAPI()
	h.addBulkAPI()
	h.addScheduleAPI()
	if h.scripts != nil {
		h.addScriptAPI()
	}
	h.addMonitorAPI()
	h.private.HandleFunc("GET "+apiRoot+"/openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/openapi+json")
		_ = json.NewEncoder(w).Encode(h.api.OpenAPI()) // the caller has gone
	})
}

func unmarshalStrictly(data []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" && wrong.Type.Kind() == reflect.String {
			example := ""
			if wrong.Field == "delay" || wrong.Field == "timeout" {
				example = `, such as "90s"`
			}
			return fmt.Errorf("%s takes text in quotes%s, not a JSON %s", wrong.Field, example, wrong.Value)
		}
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the JSON value")
	}
	return nil
}

// An operation is a route of the API, with what its documentation says.
type operation struct {
	id, route, tag, summary, notes string
	status                         int  // if not 200 or 204
	upload                         bool // its body is a file, which its input reads
}

type (
	body[T any] struct{ Body T }
	nothing     struct{}
)

func answer[T any](v T, err error) (*body[T], error) { return &body[T]{v}, err }

// register adds an operation. Unless it only reads, it is logged and shows on pages at once.
func register[I, O any](h *Handler, op operation, handle func(context.Context, *I) (*O, error)) {
	if strings.HasPrefix(op.route, http.MethodGet) {
		registerQuiet(h, op, readTimeout, handle)
		return
	}
	registerQuiet(h, op, writeTimeout, func(ctx context.Context, in *I) (*O, error) {
		out, err := handle(ctx, in)
		h.cache.changes.Add(1)
		c := callerOf(ctx)
		switch log := h.log.With("by", c.Name, "operation", op.id, "url", c.url.RequestURI()); {
		case err == nil:
			log.InfoContext(ctx, "errand: changed through the web")
		case problemOf(err).Status == http.StatusServiceUnavailable:
			log.WarnContext(ctx, "errand: a change through the web may have been made")
		}
		return out, err
	})
}

func registerQuiet[I, O any](h *Handler, op operation, timeout time.Duration, handle func(context.Context, *I) (*O, error)) {
	method, path, _ := strings.Cut(op.route, " ")
	h.operations = append(h.operations, op)
	var file *huma.RequestBody
	if op.upload {
		timeout = uploadTimeout
		file = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{
			"application/octet-stream": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}},
		}}
	}
	huma.Register(h.api, huma.Operation{
		OperationID: op.id, Method: method, Path: path, Tags: []string{op.tag}, Summary: op.summary, Description: op.notes,
		DefaultStatus: op.status, MaxBodyBytes: maxBody, RequestBody: file,
		// The client checks every value, and huma's pass would read arguments as floats.
		SkipValidateBody: true,
	}, func(ctx context.Context, in *I) (*O, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		out, err := handle(ctx, in)
		if err != nil {
			return nil, h.report(ctx, err)
		}
		return out, nil
	})
}
