package web

import (
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/errand/errand"
)

// A section is an entry of the navigation. Its icon goes by its name.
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
	addPage(h, "/api", "API", "api", h.apiPage)
	h.private.HandleFunc("GET /jobs/{id}/log", h.wholeJobLog)
	if h.scripts != nil {
		addPage(h, "/scripts", "Scripts", "scripts", h.scriptsPage)
		addPage(h, scriptRoute, "Scripts", "script", h.scriptPage)
		h.private.HandleFunc("GET "+scriptRoute+"/log", h.wholeScriptLog)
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
	Live       bool // it reloads its content every few seconds
}

type view[T any] struct {
	frame
	Page T
}

func (h *Handler) frameOf(r *http.Request, title string) frame {
	return frame{Title: title, Root: rootOf(r), Self: "." + r.URL.RequestURI(), User: callerOf(r.Context()).user, HasScripts: h.scripts != nil}
}

// elsewhereError is how a page sends its visitor to another, by its path from the root.
type elsewhereError string

func (s elsewhereError) Error() string { return "see " + string(s) }

func addPage[T any](h *Handler, path, section, name string, read func(*http.Request, *frame) (T, error)) {
	h.private.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
		defer cancel()
		v := view[T]{frame: h.frameOf(r, section)}
		v.Section, v.Live = section, true
		var err error
		if v.Counts, err = h.cache.counts.get(ctx); err == nil {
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

func (h *Handler) showProblem(w http.ResponseWriter, r *http.Request, problem *huma.ErrorModel) {
	v := view[problemPage]{h.frameOf(r, problem.Title), problemPage{Detail: problem.Detail}}
	if problem.Status == http.StatusNotFound {
		v.Page.MissingJob = r.PathValue("id")
	}
	if problem.Status == http.StatusServiceUnavailable {
		v.Title, v.Live = "The store is down", true
	}
	render(w, problem.Status, "problem", v)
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
	_, _ = page.WriteTo(w) // the visitor has gone
}

// assetVersion is in each asset's address, so that browsers may keep them for good.
var assetVersion = sync.OnceValue(func() string {
	hash := sha256.New()
	_ = fs.WalkDir(files, "assets", func(name string, _ fs.DirEntry, _ error) error {
		data, _ := files.ReadFile(name) // a folder adds nothing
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
