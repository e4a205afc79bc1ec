package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
	"github.com/errand/errand/web/internal/lookup"
	"github.com/errand/errand/web/internal/problem"
)

const (
	// Root is the start of every path of the API.
	Root = "/api/v1"
	// ScriptRoute is the pattern of a script's path, in the API and among the pages.
	ScriptRoute = "/scripts/{type}/{script}"

	maxBody       = 2 << 20     // It fits the largest arguments and the rest of a request.
	writeTimeout  = time.Minute // After this, the store counts as down.
	uploadTimeout = time.Hour
)

// An API is the routes that [New] has added.
type API struct {
	client  *errand.Client
	scripts *script.Client
	cache   *lookup.Cache
	log     *slog.Logger
	kinds   sync.Map // It maps the name of a published kind to a cachedKind.

	router     huma.API
	operations []operation // They are in the order of the documentation.
}

// New adds the API's routes to mux. If scripts is nil, it leaves out those for scripts.
func New(mux *http.ServeMux, client *errand.Client, scripts *script.Client, cache *lookup.Cache, log *slog.Logger) *API {
	a := &API{client: client, scripts: scripts, cache: cache, log: log}
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: unmarshalStrictly}
	a.router = humago.NewWithPrefix(mux, Root, huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI:  "3.1.0",
			Info:     &huma.Info{Title: "errand", Version: "1", Description: "Enqueue, inspect and control background jobs."},
			Servers:  []*huma.Server{{URL: "."}}, // The routes are beside the document, whatever the prefix.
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
	a.addEnqueueAPI()
	a.addJobAPI()
	a.addBulkAPI()
	a.addScheduleAPI()
	if a.scripts != nil {
		a.addScriptAPI()
	}
	a.addMonitorAPI()
	mux.HandleFunc("GET "+Root+"/openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/openapi+json")
		_ = json.NewEncoder(w).Encode(a.router.OpenAPI()) // It fails only if the caller has gone.
	})
	return a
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
	status                         int  // It is set only if success is neither 200 nor 204.
	upload                         bool // The body is a file, which the input type reads itself.
}

type (
	body[T any] struct{ Body T }
	nothing     struct{}
)

func answer[T any](v T, err error) (*body[T], error) { return &body[T]{v}, err }

// register adds an operation. Unless it only reads, it is logged and shows on pages at once.
func register[I, O any](a *API, op operation, handle func(context.Context, *I) (*O, error)) {
	if strings.HasPrefix(op.route, http.MethodGet) {
		registerQuiet(a, op, lookup.ReadTimeout, handle)
		return
	}
	registerQuiet(a, op, writeTimeout, func(ctx context.Context, in *I) (*O, error) {
		out, err := handle(ctx, in)
		a.cache.Invalidate()
		c := callerOf(ctx)
		switch log := a.log.With("by", c.Name, "operation", op.id, "url", c.url.RequestURI()); {
		case err == nil:
			log.InfoContext(ctx, "errand: changed through the web")
		case problem.Of(err).Status == http.StatusServiceUnavailable:
			log.WarnContext(ctx, "errand: a change through the web may have been made")
		}
		return out, err
	})
}

// registerQuiet adds an operation that is not logged and leaves the cache alone.
func registerQuiet[I, O any](a *API, op operation, timeout time.Duration, handle func(context.Context, *I) (*O, error)) {
	method, path, _ := strings.Cut(op.route, " ")
	a.operations = append(a.operations, op)
	var file *huma.RequestBody
	if op.upload {
		timeout = uploadTimeout
		file = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{
			"application/octet-stream": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}},
		}}
	}
	huma.Register(a.router, huma.Operation{
		OperationID: op.id, Method: method, Path: path, Tags: []string{op.tag}, Summary: op.summary, Description: op.notes,
		DefaultStatus: op.status, MaxBodyBytes: maxBody, RequestBody: file,
		// The client checks every value, and huma's pass would read arguments as floats.
		SkipValidateBody: true,
	}, func(ctx context.Context, in *I) (*O, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		out, err := handle(ctx, in)
		if err != nil {
			return nil, problem.Report(ctx, a.log, err)
		}
		return out, nil
	})
}

// tidyProblem puts the cause of huma's own refusals into their detail, and drops
// their copy of the input, which may be huge or secret.
func tidyProblem(_ huma.Context, _ string, body any) (any, error) {
	p, ok := body.(*huma.ErrorModel)
	if !ok || len(p.Errors) == 0 {
		return body, nil
	}
	cause := p.Errors[0]
	if strings.HasPrefix(cause.Message, huma.ErrUnknownContentType.Error()) {
		return problem.New(p.Status, "send the body with Content-Type: application/json, as curl --json does"), nil
	}
	return problem.New(p.Status, strings.TrimPrefix(cause.Location+": "+cause.Message, ": ")), nil
}

// A caller is who sent a request, and to which address.
type caller struct {
	Name string
	url  *url.URL
}

type callerKey struct{}

// WithCaller returns the context that every request to the API needs. The name is recorded with changes.
func WithCaller(ctx context.Context, name string, address *url.URL) context.Context {
	return context.WithValue(ctx, callerKey{}, caller{name, address})
}

func callerOf(ctx context.Context) caller { return ctx.Value(callerKey{}).(caller) }

// IfVersion documents the parameter of a change to one job, queue or schedule. Huma reads
// an embedded input only if its type is exported.
type IfVersion struct {
	Version string `query:"if_version" doc:"Answer 409, with what happened, if the target no longer has this version."`
}

// seenVersion returns the request's if_version. An empty one counts as given.
func seenVersion(ctx context.Context) (version string, given bool) {
	query := callerOf(ctx).url.Query()
	return query.Get("if_version"), query.Has("if_version")
}

// acting returns a client that records the caller with its changes, and refuses to
// change anything that has changed since the caller saw it.
func (a *API) acting(ctx context.Context) *errand.Client {
	client := a.client.ActingAs(callerOf(ctx).Name)
	if version, given := seenVersion(ctx); given {
		return client.IfUnchanged(version)
	}
	return client
}
