package web_test

import (
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/errand/errand/web"
)

func TestBehindProxyOnEveryStore(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.configure(web.Config{Token: adminToken, Prefix: "/errand", Logger: quiet})
		id := r.enqueue(ship.With(order{Note: "fragile"})).String()
		backend := httptest.NewServer(r.handler)
		defer backend.Close()
		target, err := url.Parse(backend.URL)
		r.check(err)
		proxy := httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
		defer proxy.Close()
		jar, err := cookiejar.New(nil)
		r.check(err)
		owner, root := &http.Client{Jar: jar}, proxy.URL+"/errand"

		fetch(r.T, owner, "GET", root+web.SignInPath(adminToken)).is(200)
		for _, path := range []string{"/jobs", "/jobs/" + id, "/api/v1/jobs"} {
			fetch(r.T, owner, "GET", root+path).is(200).has("fragile")
			fetch(r.T, proxy.Client(), "GET", root+path).is(401).lacks("fragile")
		}
	})
}
