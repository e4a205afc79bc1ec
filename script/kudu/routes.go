package kudu

import (
	"net/http"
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

// An area is the routes under any of some prefixes. In a pattern, {name} is the
// script, {item} any other segment, and a method table is looked up by the rest
// of the path. ServeMux cannot serve, since Kudu's paths ignore case.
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

// route returns the path's methods, if it has any, and whether it is Kudu's to answer.
func (c *call) route() (found methods, ours bool) {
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
					return found, true
				}
			}
			ours = ours || !a.shared
		}
	}
	if !ours && c.isLacking() {
		return c.lackingMethods(), true
	}
	return nil, ours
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
