package kudu

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// These are the first segments, after any /api, of the routes that Kudu has and errand lacks.
var (
	deployRoutes = []string{"zipdeploy", "wardeploy", "publish", "deploy", "deployments", "deploymentscript", "isdeploying", "scm", "scmvfs", "git", "zip"}
	otherRoutes  = []string{
		"vfs", "command", "settings", "environment", "sshkey", "dump", "diagnostics", "logstream", "logs", "processes", "app", "functions",
		"triggeredwebjobsswagger", "extensionfeed", "siteextensions",
	}
	// unmistakable are those that the next handler is unlikely to have too.
	unmistakable = []string{"zipdeploy", "wardeploy", "scmvfs", "vfs", "triggeredwebjobsswagger"}
)

func (c *call) firstSegment() string {
	path := segments(strings.ToLower(c.request.URL.Path))
	if len(path) > 0 && path[0] == "api" {
		path = path[1:]
	}
	if len(path) == 0 {
		return ""
	}
	return path[0]
}

// isLacking reports whether the request is for such a route. One with a common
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

// lackingMethods answer whatever the method is.
func (c *call) lackingMethods() methods {
	return methods{strings.Replace(c.request.Method, http.MethodHead, get, 1): func(c *call) error {
		c.lacks(http.StatusNotImplemented)
		return nil
	}}
}
