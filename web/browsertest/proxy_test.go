package browsertest

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/web"
)

// nginxConfig ends TLS, asks a sign-in service about each request, and redirects to it on a no.
const nginxConfig = `
daemon off; master_process off; pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {
    listen %[1]s ssl;
    ssl_certificate tls.pem; ssl_certificate_key tls.pem;
    location /errand/ {
      auth_request /check;
      error_page 401 = @signin;
      proxy_set_header X-Forwarded-Proto https;
      proxy_set_header X-User ada;
      proxy_pass %[2]s/;
    }
    location @signin { return 302 /login/; }
    location /login/ { proxy_pass %[3]s; }
    location = /favicon.ico { return 204; }
    location = /check { internal; proxy_pass_request_body off; proxy_set_header Content-Length ""; proxy_pass %[3]s; }
  }
}`

// startNginx returns the address of the dashboard behind it.
func startNginx(t *testing.T, dashboard, signIn string) string {
	dir, donor := t.TempDir(), httptest.NewTLSServer(nil)
	donor.Close() // only its certificate and its free port are wanted
	address, cert := donor.Listener.Addr().String(), donor.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	check(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	check(t, os.WriteFile(filepath.Join(dir, "tls.pem"), both, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, address, dashboard, signIn), 0o600))

	t.Setenv("PATH", os.Getenv("PATH")+string(os.PathListSeparator)+"/usr/sbin")
	cmd := exec.CommandContext(t.Context(), program(t, "nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	cmd.Stderr = t.Output()
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		if err == nil {
			check(t, conn.Close())
			return "https://" + address + "/errand"
		}
		if time.Since(start) > patience {
			t.Fatal(err)
		}
	}
}

func (s scene) expiredSignIn() {
	var expired atomic.Bool
	signIn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/check":
			fmt.Fprint(w, "<!doctype html><h1>Company sign-in</h1>")
		case expired.Load():
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	s.t.Cleanup(signIn.Close)
	handler, err := web.New(s.client, web.Config{Logger: quiet, Authorize: func(r *http.Request) (string, web.Role) { return r.Header.Get("X-User"), web.Admin }})
	check(s.t, err)
	dashboard := httptest.NewServer(handler)
	s.t.Cleanup(dashboard.Close)
	s.root = startNginx(s.t, dashboard.URL, signIn.URL)

	enqueue(s.t, s.client, 1, ship.With(order{}, errand.Queue("a")))
	enqueue(s.t, s.client, 1, ship.With(order{}, errand.Queue("b")))
	s.visit("/queues")
	s.click("[data-call$='pause?name=a']")
	s.see("#list", "by ada")

	expired.Store(true)
	s.click("[data-call$='pause?name=b']")
	s.see("#toast", "Your sign-in has expired, so that was not done")
	s.see("#trouble", "This page is out of date. Your sign-in has expired.")
	s.see("#list", "by ada")
	s.paused("a")
	s.click("#trouble button")
	s.see("h1", "Company sign-in")
}
