package web

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/script"
	"github.com/errand/errand/web/internal/api"
	"github.com/errand/errand/web/internal/lookup"
	"github.com/errand/errand/web/internal/problem"
)

// A section is an entry of the navigation. Its icon has the same name.
type section struct{ Name, Path string }

var sections = []section{
	{"Overview", "./"}, {"Jobs", "jobs"}, {"Failures", "failures"}, {"Kinds", "kinds"}, {"Schedules", "schedules"},
	{"Scripts", "scripts"}, {"Queues", "queues"}, {"Servers", "servers"}, {"API", "api"},
}

// addPages has a line for each page. Pages only read; their buttons call the API.
func (h *Handler) addPages() {
	addPage(h, "/{$}", "Overview", "overview", h.overviewPage)
	addPage(h, "/jobs", "Jobs", "jobs", h.jobsPage)
	addPage(h, "/jobs/{id}", "Jobs", "job", h.jobPage)
	addPage(h, "/failures", "Failures", "failures", h.failuresPage)
	addPage(h, "/kinds", "Kinds", "kinds", h.kindsPage)
	addPage(h, "/kind", "Kinds", "kind", h.kindPage)
	addPage(h, "/schedules", "Schedules", "schedules", h.schedulesPage)
	addPage(h, "/schedule", "Schedules", "schedule", h.schedulePage)
	addPage(h, "/queues", "Queues", "queues", h.queuesPage)
	addPage(h, "/servers", "Servers", "servers", h.serversPage)
	addPage(h, "/api", "API", "api", func(r *http.Request, fr *frame) (api.Reference, error) {
		fr.Live = false
		return h.api.Reference(r.Context())
	})
	h.addLog("/jobs/{id}/log", func(r *http.Request) (script.Log, error) {
		id, err := notation.ID(r.PathValue("id"))
		return jsonview.JobLog(h.client, id), err
	})
	if h.scripts != nil {
		addPage(h, "/scripts", "Scripts", "scripts", h.scriptsPage)
		addPage(h, api.ScriptRoute, "Scripts", "script", h.scriptPage)
		h.addLog(api.ScriptRoute+"/log", func(r *http.Request) (script.Log, error) { return h.scripts.Log(r.Context(), refOf(r)) })
	}
	h.private.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		h.refuse(w, r, http.StatusNotFound, "there is nothing at this address for "+r.Method)
	})
	h.open.HandleFunc("GET /assets/", serveAsset)
	h.addSignIn()
}

// frame is what surrounds a page's content.
type frame struct {
	Title, Section string
	// Root is the page's base, so templates write every link as from the root.
	Root, Self string
	User       user
	Counts     errand.Counts
	HasScripts bool
	Live       bool // The page reloads its content every few seconds.
}

type view[T any] struct {
	frame
	Page T
}

func (h *Handler) frameOf(r *http.Request, title string) frame {
	u, _ := r.Context().Value(userKey{}).(user) // The open routes have no user.
	return frame{Title: title, Root: rootOf(r), Self: "." + r.URL.RequestURI(), User: u, HasScripts: h.scripts != nil}
}

// elsewhereError is how a page sends its visitor to another, by its path from the root.
type elsewhereError string

func (s elsewhereError) Error() string { return "see " + string(s) }

func addPage[T any](h *Handler, path, section, name string, read func(*http.Request, *frame) (T, error)) {
	h.private.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), lookup.ReadTimeout)
		defer cancel()
		v := view[T]{frame: h.frameOf(r, section)}
		v.Section, v.Live = section, true
		var err error
		if v.Counts, err = h.cache.Counts(ctx); err == nil {
			v.Page, err = read(r.WithContext(ctx), &v.frame)
		}
		if to, moved := errors.AsType[elsewhereError](err); moved {
			redirect(w, v.Root+string(to))
			return
		}
		if err != nil {
			h.fail(w, r, err)
			return
		}
		render(w, http.StatusOK, name, v)
	})
}

type problemPage struct{ Detail, MissingJob string }

func (h *Handler) showProblem(w http.ResponseWriter, r *http.Request, p *huma.ErrorModel) {
	v := view[problemPage]{h.frameOf(r, p.Title), problemPage{Detail: p.Detail}}
	if p.Status == http.StatusNotFound {
		v.Page.MissingJob = r.PathValue("id")
	}
	if p.Status == http.StatusServiceUnavailable {
		v.Title, v.Live = "The store is down", true
	}
	render(w, p.Status, "problem", v)
}

//go:embed assets templates
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(templateFuncs).ParseFS(files, "templates/*.html"))
})

func render[T any](w http.ResponseWriter, status int, name string, v view[T]) {
	var page bytes.Buffer
	if err := templates().ExecuteTemplate(&page, name+".html", v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // It fails only if the visitor has gone.
}

// assetVersion is in each asset's address, so that browsers may keep them for good.
var assetVersion = sync.OnceValue(func() string {
	hash := sha256.New()
	_ = fs.WalkDir(files, "assets", func(name string, _ fs.DirEntry, _ error) error {
		data, _ := files.ReadFile(name) // A folder adds nothing.
		hash.Write(data)
		return nil
	})
	return fmt.Sprintf("%.6x", hash.Sum(nil))
})

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	if info, err := fs.Stat(files, name); err != nil || info.IsDir() {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	http.ServeFileFS(w, r, files, name)
}

func (h *Handler) refuse(w http.ResponseWriter, r *http.Request, status int, why string) {
	h.fail(w, r, problem.New(status, why))
}

// fail answers programs with a problem document, and people with a page.
func (h *Handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	switch p := problem.Report(r.Context(), h.log, err); {
	case strings.HasPrefix(r.URL.Path, api.Root+"/"):
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(p.Status)
		_ = json.NewEncoder(w).Encode(p) // It fails only if the caller has gone.
	case p.Status == http.StatusUnauthorized:
		h.showSignIn(w, r, p.Status, signInForm{Next: strings.TrimPrefix(r.URL.RequestURI(), "/")})
	default:
		h.showProblem(w, r, p)
	}
}

// addLog adds a route that writes a log, as far as it goes now, as plain text.
func (h *Handler) addLog(path string, open func(*http.Request) (script.Log, error)) {
	h.private.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		out, began := bufio.NewWriter(w), false
		defer out.Flush()
		log, err := open(r)
		if err == nil {
			err = log.Each(r.Context(), 0, func(line script.LogLine) error {
				began = true
				text := strings.TrimPrefix("["+line.Server+"] ", "[] ") + line.Text
				_, err := fmt.Fprintf(out, "%s %-5s %s\n", line.Time.UTC().Format("2006-01-02T15:04:05.000Z"), line.Level, visible(text))
				return err
			})
		}
		if err != nil && began {
			fmt.Fprintf(out, "[the rest cannot be read: %s]\n", problem.Report(r.Context(), h.log, err).Detail)
		} else if err != nil {
			h.fail(w, r, err)
		}
	})
}
