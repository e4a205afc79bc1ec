package kudu

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/errand/errand/script"
)

type methods map[string]func(*call) error

const (
	get    = http.MethodGet
	put    = http.MethodPut
	post   = http.MethodPost
	remove = http.MethodDelete
)

// An area is a set of routes under any of some prefixes. A route's pattern matches the
// rest of the path, with {name} for the script and {item} for any other segment.
// ServeMux cannot do this, since Kudu's paths ignore case.
type area struct {
	of       script.Type
	prefixes []string
	routes   map[string]methods
	// shared says that other paths under the prefixes may be someone else's.
	shared bool
}

var areas = func() []area {
	all := []area{
		{prefixes: []string{"api/webjobs", "api/jobs"}, shared: true, routes: map[string]methods{"": {get: (*call).list}}},
		{prefixes: []string{"azurejobs"}, routes: map[string]methods{"": {get: (*call).dashboard}}},
		{prefixes: []string{"api/hooks", "hooks"}, routes: map[string]methods{
			"":               {get: (*call).listHooks, post: (*call).addHook},
			"{item}":         {get: (*call).getHook, remove: (*call).deleteHook},
			"publish/{item}": {post: (*call).publishEvent},
		}},
	}
	for _, t := range []script.Type{script.Triggered, script.Continuous} {
		name := string(t)
		jobs := map[string]methods{
			"":                {get: (*call).list},
			"{name}":          {get: (*call).get, put: (*call).upload, remove: (*call).delete},
			"{name}/settings": {get: (*call).getSettings, put: (*call).putSettings},
		}
		logs := map[string]methods{}
		if t == script.Triggered {
			jobs["{name}/run"] = methods{post: (*call).run}
			jobs["{name}/history"] = methods{get: (*call).history}
			jobs["{name}/history/{item}"] = methods{get: (*call).getRun}
			logs["{name}/{item}/output_log.txt"] = methods{get: (*call).runLog}
			logs["{name}/job_scheduler.log"] = methods{get: (*call).schedulerLog}
		} else {
			jobs["{name}/start"] = methods{post: (*call).start}
			jobs["{name}/stop"] = methods{post: (*call).stop}
			logs["{name}/job_log.txt"] = methods{get: (*call).jobLog}
		}
		folder := "site/wwwroot/app_data/jobs/" + name
		all = append(all,
			area{of: t, routes: jobs, prefixes: []string{"api/" + name + "webjobs", "api/" + name + "jobs", "jobs/" + name, "api/jobs/" + name}},
			area{of: t, routes: logs, prefixes: []string{"vfs/data/jobs/" + name, "api/vfs/data/jobs/" + name}},
			area{of: t, routes: map[string]methods{"{name}": {put: (*call).overlay}}, prefixes: []string{"api/zip/" + folder}},
			area{of: t, routes: map[string]methods{"{name}": {remove: (*call).deleteFolder}}, prefixes: []string{"vfs/" + folder, "api/vfs/" + folder}},
		)
	}
	return all
}()

func segments(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// route returns the methods of the request's path. If it has none, missing is the
// status to answer with. Both are zero for a path that is not Kudu's.
func (c *call) route() (found methods, missing int) {
	path := segments(c.request.URL.Path)
	for _, a := range areas {
		for _, prefix := range a.prefixes {
			n := strings.Count(prefix, "/") + 1
			if len(path) < n || !strings.EqualFold(strings.Join(path[:n], "/"), prefix) {
				continue
			}
			for pattern, found := range a.routes {
				if name, item, ok := match(segments(pattern), path[n:]); ok {
					c.ref, c.item = script.Ref{Name: name, Type: a.of}, item
					return found, 0
				}
			}
			if !a.shared {
				missing = http.StatusNotFound
			}
		}
	}
	if missing == 0 && c.isLacking() {
		missing = http.StatusNotImplemented
	}
	return nil, missing
}

func match(pattern, path []string) (name, item string, ok bool) {
	if len(pattern) != len(path) {
		return "", "", false
	}
	for i, want := range pattern {
		switch {
		case want == "{name}":
			name = path[i]
		case want == "{item}":
			item = path[i]
		case !strings.EqualFold(want, path[i]):
			return "", "", false
		}
	}
	return name, item, true
}

// These are the first segments, after any /api, of the routes that Kudu has and errand lacks.
var (
	deployRoutes = []string{"zipdeploy", "wardeploy", "publish", "deploy", "deployments", "deploymentscript", "isdeploying", "scm", "scmvfs", "git", "zip"}
	otherRoutes  = []string{
		"vfs", "command", "settings", "environment", "sshkey", "dump", "diagnostics", "logstream", "logs", "processes", "app", "functions",
		"triggeredwebjobsswagger", "extensionfeed", "siteextensions",
	}
	// The next handler is unlikely to have a route that is unmistakable.
	unmistakable = []string{"zipdeploy", "wardeploy", "scmvfs", "vfs", "triggeredwebjobsswagger"}
)

// firstSegment returns the start of the request's path in lower case, after any /api.
func (c *call) firstSegment() string {
	path := strings.Join(segments(strings.ToLower(c.request.URL.Path)), "/")
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "api/"), "/")
	return first
}

// isLacking reports whether the request is for a route that errand lacks. One with a common
// name, such as /settings, is Kudu's only if the request has this API's token.
func (c *call) isLacking() bool {
	first := c.firstSegment()
	return slices.Contains(unmistakable, first) || slices.Contains(slices.Concat(deployRoutes, otherRoutes), first) && c.authorized(c.request)
}

func (c *call) lacks(status int) {
	text := fmt.Sprintf("errand does not have %s %.200q; of Kudu's API it has the routes for WebJobs, their logs and hooks.", c.request.Method, c.request.URL.Path)
	if slices.Contains(deployRoutes, c.firstSegment()) {
		text += " Deploy each job by itself, with PUT /api/triggeredwebjobs/NAME or PUT /api/continuouswebjobs/NAME."
	}
	c.text(status, text)
}
