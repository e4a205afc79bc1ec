package web_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/web"
)

func TestBadConfig(t *testing.T) {
	client := newRig(t).client
	for want, config := range map[string]web.Config{
		"lets nobody in":    {Prefix: "/errand"},
		"are the same":      {Token: "t", ViewerToken: "t"},
		"control character": {Token: "t\n"},
		`"errand"`:          {Token: "t", Prefix: "errand"},
		`"/a/../b"`:         {Token: "t", Prefix: "/a/../b"},
		"origin":            {Token: "t", Origins: []string{"jobs.example"}},
	} {
		if _, err := web.New(client, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want an error with %q", config, err, want)
		}
	}
}

// routes returns every page and every operation of the OpenAPI document, for a failed job, a schedule and a script.
func (r *rig) routes() []string {
	id := r.enqueue(ship.With(order{Fail: "no stamp"})).String()
	r.drain()
	r.check(r.client.SetSchedule(r.Context(), errand.Schedule{Name: "weekly", Spec: "@every 168h", Request: ship.With(order{})}))
	r.call("PUT /api/v1/scripts/continuous/worker?file=run.sh", "true").is(200)
	r.call("PUT /api/v1/scripts/triggered/report?file=run.sh", "true").is(200)
	routes := []string{"GET /api/v1/openapi.json"}
	for path := range r.crawl() {
		routes = append(routes, "GET "+path)
	}
	fill := strings.NewReplacer("{type}/{script}/runs", "triggered/report/runs", "{type}/{script}", "continuous/worker",
		"{id}", id, "{name}", "weekly", "{action}", "delete?state=failed")
	for path, methods := range decode[struct {
		Paths map[string]map[string]struct{}
	}](r.get("/api/v1/openapi.json")).Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" /api/v1"+fill.Replace(path))
		}
	}
	return routes
}

func TestEveryRouteIsGuarded(t *testing.T) {
	r := newRig(t)
	writes := 0
	for _, route := range r.routes() {
		for _, given := range []string{"", "Bearer ", "Bearer wrong", "Basic " + adminToken} {
			r.call(route, "", "Authorization", given, "X-Forwarded-For", "127.0.0.1").is(401).lacks("no stamp", "168h")
		}
		viewer := r.call(route, "", "Authorization", "Bearer "+viewerToken)
		if strings.HasPrefix(route, "GET") {
			viewer.is(200).lacks("data-call", "data-bulk", "data-put", "data-upload", "data-run")
			equal(t, "a strict policy", strings.HasPrefix(viewer.header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';"), true)
			continue
		}
		writes++
		viewer.is(403).has("a viewer may not")
		r.call(route, "", "Sec-Fetch-Site", "cross-site").is(403).has("another origin")
		r.call(route, "", "Sec-Fetch-Site", "same-site").is(403)
		r.call(route, "", "Origin", "http://example.com:8080").is(403)
	}
	equal(t, "writes tried", writes >= 20, true)
	equal(t, "failed jobs", r.count(errand.Failed), 1)
	equal(t, "jobs", r.count(), 1)
	r.call("POST /signin?token="+adminToken, "", "Sec-Fetch-Site", "cross-site").is(403)
	r.call("GET /healthz", "", "Authorization", "").is(200).has("ok")
	r.call("GET /assets/base.css", "", "Authorization", "").is(200)
	r.call("GET /assets/lib/", "").is(404)
	r.call("GET /assets/%2e%2e/templates/job.html", "").is(404)
}

func TestTrustedOrigin(t *testing.T) {
	r := newRig(t)
	r.configure(web.Config{Token: adminToken, Origins: []string{"http://jobs.example"}, Logger: quiet})
	r.call("POST /api/v1/queues/q/pause", "", "Origin", "http://jobs.example").is(204)
	r.call("POST /api/v1/queues/q/pause", "", "Origin", "http://other.example").is(403)
}

func TestAuthorizeNamesWhoMadeEachChange(t *testing.T) {
	r := newRig(t)
	var log bytes.Buffer
	r.configure(web.Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), Authorize: func(r *http.Request) (string, web.Role) {
		name := r.Header.Get("User")
		return name, map[string]web.Role{"ops": web.Admin, "support": web.Viewer, "odd": 9}[name]
	}})
	r.call("GET /", "").is(401).has("You have no access")
	r.call("GET /signin?token=", "").is(401)
	r.call("GET /", "", "User", "odd").is(401)
	r.call("GET /", "", "User", "support").is(200)
	r.call("POST /api/v1/jobs", `{"kind":"ship"}`, "User", "support").is(403)

	id := r.call("POST /api/v1/jobs", `{"kind":"ship","args":{}}`, "User", "ops").is(201).id()
	job := "/api/v1/jobs/" + id.String()
	r.call("POST "+job+"/cancel", "", "User", "ops").is(204)
	r.call("GET "+job, "", "User", "ops").has(`"enqueued-by":"ops"`, "cancelled by ops")
	r.call("POST /api/v1/queues/parcels/pause", "", "User", "ops").is(204)
	r.call("GET /api/v1/queues", "", "User", "ops").has(`"paused_by":"ops"`)
	r.call("DELETE "+job, "", "User", "ops").is(204)
	ticked := r.enqueue(ship.With(order{})).String()
	r.call("POST /api/v1/bulk/delete", `{"ids":["`+ticked+`"]}`, "User", "ops").is(200)
	for _, want := range []string{"by=ops operation=delete-job url=" + job, "by=ops ids=[" + ticked} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %q:\n%s", want, &log)
		}
	}
}

func TestSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		signIn := func(token, next string) reply {
			form := url.Values{"token": {token}, "name": {"night shift"}, "next": {next}}
			return r.call("POST /signin", form.Encode(), "Content-Type", "application/x-www-form-urlencoded", "X-Forwarded-Proto", "https")
		}
		signIn("wrong", "").is(401).has("not valid")
		for next, want := range map[string]string{
			"jobs?q=a.b": "./jobs?q=a.b", "//example.org": "./", "../../app": "./", "%2e%2e/app": "./", `\example`: "./",
		} {
			equal(t, next, signIn(adminToken, next).is(303).header.Get("Location"), want)
		}
		cookie, err := http.ParseSetCookie(signIn(viewerToken, "").header.Get("Set-Cookie"))
		r.check(err)
		equal(t, "a guarded cookie", cookie.HttpOnly && cookie.Secure && !strings.Contains(cookie.Value, viewerToken), true)
		with := func(route, value string) reply {
			return r.call(route, "", "Authorization", "", "Cookie", cookie.Name+"="+value)
		}
		with("GET /", cookie.Value).is(200).has("night shift (viewer token)")
		with("POST /api/v1/queues/q/pause", cookie.Value).is(403)
		with("GET /", strings.Replace(cookie.Value, ".", ".9", 1)).is(401)

		first := r.handler
		r.configure(web.Config{ViewerToken: viewerToken})
		with("GET /", cookie.Value).is(200)
		r.configure(web.Config{ViewerToken: "another"})
		with("GET /", cookie.Value).is(401)
		r.handler = first
		time.Sleep(7*24*time.Hour + time.Second)
		with("GET /", cookie.Value).is(401)
	})
}

func TestBehindProxyUnderPrefix(t *testing.T) {
	for name, c := range map[string]struct{ outside, inside, prefix string }{
		"passed on":      {"/errand", "/errand", "/errand/"},
		"stripped":       {"/ops/jobs", "", ""},
		"added":          {"", "/errand", "/errand"},
		"replaced":       {"/ops/jobs", "/errand", "/errand"},
		"like one route": {"/jobs", "/jobs", "/jobs"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.configure(web.Config{Token: adminToken, Prefix: c.prefix, Logger: quiet})
			id := r.enqueue(ship.With(order{Note: "fragile"})).String()
			backend := httptest.NewServer(r.handler)
			defer backend.Close()
			target, err := url.Parse(backend.URL + c.inside)
			r.check(err)
			proxy := httptest.NewServer(http.StripPrefix(c.outside, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}))
			defer proxy.Close()
			jar, err := cookiejar.New(nil)
			r.check(err)
			browser, root := &http.Client{Jar: jar}, proxy.URL+c.outside

			for _, path := range []string{"/", "/jobs", "/jobs/" + id, "/api/v1/jobs"} {
				fetch(t, browser, "GET", root+path).is(401).lacks("fragile")
			}
			equal(t, "the page after signing in", fetch(t, browser, "GET", root+web.SignInPath(adminToken)).is(200).route, root+"/")
			page := fetch(t, browser, "GET", root+"/jobs/"+id).is(200).has("fragile")
			address, err := url.Parse(page.route)
			r.check(err)
			base, err := address.Parse(regexp.MustCompile(`<base href="(.*?)"`).FindStringSubmatch(page.body)[1])
			r.check(err)
			equal(t, "the base", base.String(), root+"/")
			for _, link := range linksOf(page) {
				fetch(t, browser, "GET", root+"/"+link).is(200)
			}
			fetch(t, browser, "POST", root+"/api/v1/jobs/"+id+"/cancel").is(204)
			if c.outside != "" {
				equal(t, "cookies for the rest of the site", len(jar.Cookies(address.ResolveReference(&url.URL{Path: "/shop"}))), 0)
			}
			fetch(t, browser, "POST", root+"/signout").is(200).has("Sign in")
			fetch(t, browser, "GET", root+"/jobs").is(401)
		})
	}
}

func TestPrefixWithoutSlash(t *testing.T) {
	r := newRig(t)
	r.handler = http.StripPrefix("/a/errand", r.handler)
	equal(t, "stripped", r.call("GET /a/errand?x=/", "").is(303).header.Get("Location"), "./errand/")
	r.configure(web.Config{Token: adminToken, Prefix: "/a/errand"})
	equal(t, "configured", r.call("GET /a/errand", "").is(303).header.Get("Location"), "./errand/")
	r.call("GET /a/errands/", "").is(404)
	r.call("GET /jobs", "").is(404)
}
