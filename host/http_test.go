package host

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// serve starts the rig with a server on a free port and returns its address.
func (r *rig) serve(server *http.Server) string {
	server.Addr = "127.0.0.1:0"
	return r.serveWith(HTTP(server))
}

func (r *rig) serveWith(web *HTTPService) string {
	r.Add("web", web)
	started := make(chan struct{})
	r.OnStarted(func(context.Context) { close(started) })
	r.launch(r.t.Context())
	select {
	case <-started:
	case err := <-r.result:
		r.t.Fatal(err)
	}
	return web.Addr().String()
}

// get returns the body, or else the text of the error.
func get(client *http.Client, url string) string {
	defer client.CloseIdleConnections()
	response, err := client.Get(url)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return string(body)
}

func TestHTTPFinishesRequestsInFlight(t *testing.T) {
	r := newRig(t)
	draining := make(chan struct{})
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.signal()
		<-draining
		Logger(request.Context()).Info("answering", "err", request.Context().Err())
		_, _ = io.WriteString(w, "done")
	})}
	server.RegisterOnShutdown(func() { close(draining) })
	if got := get(http.DefaultClient, "http://"+r.serve(server)); got != "done" {
		t.Errorf("got %q", got)
	}
	if err := <-r.result; err != nil {
		t.Error(err)
	}
	r.wantLogged(1, "answering service=web err=<nil>")
}

func TestHTTPCutsOffARequestThatOverstays(t *testing.T) {
	// The budget of a host is left out, so that nothing here races with a clock.
	ctx, stop := context.WithCancel(withScope(t.Context(), scope{newRig(t).Logger, newShutdown(t.Context(), time.Nanosecond)}))
	defer stop()
	web := HTTP(&http.Server{Addr: "127.0.0.1:0", Handler: http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		stop()
		<-request.Context().Done()
	})})
	if err := web.Start(ctx); err != nil {
		t.Fatal(err)
	}
	answer := make(chan string)
	go func() { answer <- get(http.DefaultClient, "http://"+web.Addr().String()) }()
	wantError(t, web.Run(ctx), "requests were cut off")
	if <-answer == "" {
		t.Error("the client saw a complete answer")
	}
}

func TestTakenPortFailsTheStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	r := newRig(t)
	r.Add("web", HTTP(&http.Server{Addr: taken.Addr().String()}))
	r.probe("later")
	r.launch(t.Context())
	wantError(t, <-r.result, `service "web" failed to start`, taken.Addr().String())
	r.wantEvents()
}

func TestHTTPSpeaksTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // for its certificate and a client that trusts it
	defer lender.Close()
	r := newRig(t)
	address := r.serve(&http.Server{
		TLSConfig: &tls.Config{Certificates: lender.TLS.Certificates},
		Handler:   http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "secure") }),
	})
	if got := get(lender.Client(), "https://"+address); got != "secure" {
		t.Errorf("got %q", got)
	}
	r.stopCleanly()
}
