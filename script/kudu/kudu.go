package kudu

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/host/stall"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/front/bearer"
	"github.com/errand/errand/script"
)

const (
	// stallTimeout is how long a client may pause in sending a body or taking an answer.
	stallTimeout    = time.Minute
	strangerTimeout = 10 * time.Second // This replaces stallTimeout for a client without the token.
	callTimeout     = time.Minute
	uploadTimeout   = time.Hour
)

// Config is the API's settings.
type Config struct {
	// Token is what callers must send, as a bearer token or as the Basic password.
	Token string
	// Next gets the requests whose paths are not Kudu's. By default they are not found.
	Next http.Handler
	// BaseURL begins the URLs in answers, such as "https://example.com/errand". By
	// default it is the request's host, and its scheme or X-Forwarded-Proto.
	BaseURL string
}

type api struct {
	config  Config
	scripts *script.Client
	hooks   *hooks
	origins http.CrossOriginProtection
}

// New returns the API. It expects paths from the root, such as /api/triggeredwebjobs.
func New(client *errand.Client, config Config) (http.Handler, error) {
	if config.Token == "" {
		return nil, errors.New("kudu: the API runs any code that it is sent, so it needs a token")
	}
	if config.Next == nil {
		config.Next = http.NotFoundHandler()
	}
	return &api{config: config, scripts: script.NewClient(client), hooks: newHooks(client)}, nil
}

// A call is one request, with what its path names.
type call struct {
	http.ResponseWriter
	*api
	request *http.Request
	base    string
	ref     script.Ref
	// item is the path's other variable: a run, a hook or an event.
	item string
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{api: a, request: r, base: a.baseURL(r)}
	methods, missing := c.route()
	if methods == nil && missing == 0 {
		a.config.Next.ServeHTTP(w, r)
		return
	}
	pause := strangerTimeout
	if a.authorized(r) {
		pause = stallTimeout
	}
	stall.Limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		timeout := callTimeout
		if r.Method == http.MethodPut {
			timeout = uploadTimeout
		}
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		c.ResponseWriter, c.request = w, r.WithContext(ctx)
		c.answer(methods, missing)
	}), pause, pause).ServeHTTP(w, r)
}

func (c *call) answer(methods methods, missing int) {
	w, r := c.ResponseWriter, c.request
	w.Header().Set("X-Content-Type-Options", "nosniff")
	serve := methods[strings.Replace(r.Method, http.MethodHead, http.MethodGet, 1)]
	switch {
	case !c.authorized(r):
		w.Header().Set("WWW-Authenticate", `Basic realm="errand"`)
		w.WriteHeader(http.StatusUnauthorized)
	case c.origins.Check(r) != nil: // A browser remembers a Basic password.
		c.text(http.StatusForbidden, "A page from another site cannot use this API.")
	case methods == nil:
		c.lacks(missing)
	case serve == nil:
		w.Header().Set("Allow", strings.Join(slices.Sorted(maps.Keys(methods)), ", "))
		c.lacks(http.StatusMethodNotAllowed)
	default:
		if err := serve(c); err != nil {
			c.fail(err)
		}
	}
}

func (a *api) authorized(r *http.Request) bool {
	_, password, _ := r.BasicAuth()
	return bearer.Matches(cmp.Or(bearer.Of(r), password), a.config.Token)
}

func (a *api) baseURL(r *http.Request) string {
	own := url.URL{Scheme: "http", Host: r.Host}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		own.Scheme = "https"
	}
	return cmp.Or(strings.TrimSuffix(a.config.BaseURL, "/"), own.String())
}

// A requestError is answered with 400 and its text.
type requestError string

func (e requestError) Error() string { return string(e) }

func (c *call) fail(err error) {
	_, bad := errors.AsType[requestError](err)
	switch text := refusal.Message(err); {
	case errors.Is(err, script.ErrNothingToRun):
		c.text(http.StatusBadRequest, "No runnable script file was found.")
	case errors.Is(err, script.ErrBusy):
		c.text(http.StatusConflict, "Cannot start a new run since job is already running.")
	case errors.Is(err, script.ErrAllStopped):
		c.text(http.StatusConflict, `WebJobs are currently in "stopped" state.`)
	case errors.Is(err, script.ErrBrokenArchive):
		c.text(http.StatusInternalServerError, text) // Kudu answers with this status too.
	case errors.Is(err, errand.ErrNotFound):
		c.WriteHeader(http.StatusNotFound)
	case bad || errors.Is(err, errand.ErrInvalid):
		c.text(http.StatusBadRequest, text)
	case errors.Is(err, errand.ErrState):
		c.text(http.StatusConflict, text)
	default:
		c.text(http.StatusServiceUnavailable, text)
	}
}

const plainText = "text/plain; charset=utf-8"

func (c *call) text(status int, text string) {
	c.Header().Set("Content-Type", plainText)
	c.WriteHeader(status)
	fmt.Fprint(c, text)
}

// reply answers with JSON. A GET gets an ETag, and 304 if it has that already.
func reply[T any](c *call, status int, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if c.request.Method == http.MethodGet {
		tag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(body))
		c.Header().Set("ETag", tag)
		if strings.Contains(c.request.Header.Get("If-None-Match"), tag) {
			c.WriteHeader(http.StatusNotModified)
			return nil
		}
	}
	c.Header().Set("Content-Type", "application/json; charset=utf-8")
	c.WriteHeader(status)
	_, _ = c.Write(body) // The caller may have gone.
	return nil
}
