package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/host/stall"
	"github.com/errand/errand/script"
	"github.com/errand/errand/web/internal/api"
	"github.com/errand/errand/web/internal/lookup"
)

// Config is a handler's settings. It needs a token or Authorize.
type Config struct {
	// Token lets its holder in as an [Admin], and ViewerToken as a [Viewer]:
	// on the sign-in page, or as a bearer token. Make them long and random, as
	// [crypto/rand.Text] does. Changing one ends the sessions that it began.
	Token, ViewerToken string
	// Authorize says who sent a request that has no valid token, and what they
	// may do. The name is recorded with their changes. It is called for every
	// such request, concurrently.
	Authorize func(*http.Request) (name string, role Role)

	// Scripts, if set, adds the pages and routes for the scripts of the same store.
	// An admin can then upload code that every server with a [script.Runner] runs.
	Scripts *script.Client

	// Prefix is the start of the paths that reach the handler, such as
	// "/errand". Leave it empty if a proxy or [http.StripPrefix] takes that off.
	Prefix string
	// Origins, such as "http://jobs.internal", may send writes besides the
	// handler's own. A proxy that speaks plain HTTP and changes the Host header
	// needs its address here.
	Origins []string
	// Logger gets a line for each change but an enqueue. The default is slog's.
	Logger *slog.Logger
}

// Handler serves the dashboard, the JSON API under /api/v1, and /healthz. It
// starts no goroutines and needs no closing.
type Handler struct {
	client    *errand.Client
	scripts   *script.Client // may be nil
	prefix    string
	tokens    []token
	authorize func(*http.Request) (string, Role)
	origins   *http.CrossOriginProtection
	log       *slog.Logger
	cache     *lookup.Cache
	api       *api.API

	open    *http.ServeMux // Anyone may use these routes.
	private *http.ServeMux // Viewers may read these, and admins may also write.
	routes  http.Handler   // It strips the prefix, and admits requests to both.
}

// New returns a handler for the client's store. It refuses a config that lets
// nobody in.
func New(client *errand.Client, config Config) (*Handler, error) {
	h := &Handler{
		client: client, scripts: config.Scripts, prefix: strings.TrimSuffix(config.Prefix, "/"), authorize: config.Authorize,
		origins: http.NewCrossOriginProtection(), log: cmp.Or(config.Logger, slog.Default()),
		open: http.NewServeMux(), private: http.NewServeMux(),
	}
	switch {
	case client == nil:
		return nil, errors.New("web: the client is nil")
	case config.Token == "" && config.ViewerToken == "" && config.Authorize == nil:
		return nil, errors.New("web: the config lets nobody in; set Token, ViewerToken or Authorize")
	case config.Token != "" && config.Token == config.ViewerToken:
		return nil, errors.New("web: Token and ViewerToken are the same, which would make every viewer an admin")
	case h.prefix != "" && (h.prefix == "/" || h.prefix != path.Clean("/"+h.prefix)):
		return nil, fmt.Errorf(`web: the prefix %q is not a path such as "/errand"`, config.Prefix)
	}
	if err := errors.Join(h.addToken(config.Token, Admin), h.addToken(config.ViewerToken, Viewer)); err != nil {
		return nil, err
	}
	for _, origin := range config.Origins {
		if err := h.origins.AddTrustedOrigin(origin); err != nil {
			return nil, fmt.Errorf("web: %w", err)
		}
	}
	h.cache = lookup.NewCache(client, h.scripts)
	h.api = api.New(h.private, client, h.scripts, h.cache, h.log)
	h.open.HandleFunc("GET /healthz", h.health)
	h.addPages()
	h.routes = http.StripPrefix(h.prefix, http.HandlerFunc(h.admit))
	return h, nil
}

// SignInPath returns the path that signs a browser in with a token. It goes
// after the handler's address and prefix.
func SignInPath(token string) string { return "/signin?token=" + url.QueryEscape(token) }

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'"

// These are how long a client may pause in sending a body or taking an answer.
const (
	strangerPause = 10 * time.Second
	userPause     = time.Minute
)

// ServeHTTP waits a minute at most for a user to send or take more, and 10 s for
// anyone else, in place of the server's ReadTimeout and WriteTimeout.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	stall.Limit(http.HandlerFunc(h.serve), strangerPause, strangerPause).ServeHTTP(w, r)
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	switch rest, ok := strings.CutPrefix(r.URL.Path, h.prefix); {
	case ok && rest == "":
		// Relative links need the slash.
		asked, _, _ := strings.Cut(r.RequestURI, "?")
		redirect(w, "./"+path.Base(cmp.Or(asked, h.prefix))+"/")
	case ok && rest[0] == '/':
		h.routes.ServeHTTP(w, r)
	default:
		http.NotFound(w, r)
	}
}

// redirect leaves a relative address as it is, which http.Redirect does not.
func redirect(w http.ResponseWriter, to string) {
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}

// rootOf returns the way from a request's page to the handler's root.
func rootOf(r *http.Request) string {
	return cmp.Or(strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1), "./")
}

// health needs no token, so it says only whether the store answers, and reads through the cache.
func (h *Handler) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), lookup.ReadTimeout)
	defer cancel()
	if _, err := h.cache.Counts(ctx); err != nil {
		http.Error(w, "the store is not answering", http.StatusServiceUnavailable)
		return
	}
	_, _ = w.Write([]byte("ok\n")) // It fails only if the caller has gone.
}
