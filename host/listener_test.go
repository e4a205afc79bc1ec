package host

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/internal/dev/testserver"
)

func TestUnsetTimeoutsAreFilledIn(t *testing.T) {
	const stalledBody = "Host: x\r\nContent-Length: 9\r\n\r\n"
	for _, c := range []struct {
		request     string
		readTimeout time.Duration
		want        time.Duration
	}{
		{"GET / HT", 0, 10 * time.Second},
		{"POST / HTTP/1.1\r\n" + stalledBody, 0, 10 * time.Second},
		{"POST / HTTP/1.1\r\nExpect: more\r\n" + stalledBody, 0, 10 * time.Second},
		{"GET / HTTP/1.1\r\nHost: x\r\n\r\n", 0, 2 * time.Minute},
		{"POST / HTTP/1.1\r\n" + stalledBody, time.Hour, time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &http.Server{Handler: http.NotFoundHandler(), ReadTimeout: c.readTimeout}
			boundWaits(server)
			start := time.Now()
			_, err := io.ReadAll(testserver.StartPipeServer(t, server).Send(c.request))
			if took := time.Since(start).Truncate(time.Second); err != nil || took != c.want {
				t.Errorf("%q ended with %v after %v, want %v", c.request, err, took, c.want)
			}
		})
	}
}

func TestFullServiceClosesStalledConnectionsAndKeepsBusyOnes(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // for its certificate and a client that trusts it
	defer lender.Close()
	entered, release := make(chan struct{}), make(chan struct{})
	mux := http.NewServeMux()
	mux.HandleFunc("/quick", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "quick") })
	mux.HandleFunc("/busy", func(w http.ResponseWriter, _ *http.Request) {
		close(entered)
		<-release
		_, _ = io.WriteString(w, "done")
	})
	mux.HandleFunc("/endless", func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<20))
		}
	})
	r := newRig(t)
	web := HTTP(&http.Server{Addr: "127.0.0.1:0", Handler: mux, TLSConfig: &tls.Config{Certificates: lender.TLS.Certificates}})
	web.MaxConnections = 2
	address := r.serveWith(web)
	client := lender.Client()
	client.Timeout = 9 * time.Second // before any time-out makes room
	busy := make(chan string)
	go func() { busy <- get(&http.Client{Transport: client.Transport}, "https://"+address+"/busy") }()
	<-entered

	ctx, cancel := context.WithTimeout(t.Context(), client.Timeout)
	defer cancel()
	for _, path := range []string{"/quick", "/endless"} { // one then idles, and one reads no more
		dialer := tls.Dialer{NetDialer: new(net.Dialer), Config: client.Transport.(*http.Transport).TLSClientConfig}
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "GET "+path+" HTTP/1.1\r\nHost: x\r\n\r\n")
		if _, err := bufio.NewReader(conn).ReadString('\n'); err != nil {
			t.Fatal(err)
		}
	}
	if got := get(client, "https://"+address+"/quick"); got != "quick" {
		t.Errorf("a newcomer got %q", got)
	}
	close(release)
	if got := <-busy; got != "done" {
		t.Errorf("the busy request got %q", got)
	}
	r.stopCleanly()
	r.wantLogged(1, "too many connections")
}

func TestStalledClientDoesNotHoldUpAStop(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ShutdownTimeout = 9 * time.Second // before its time-out
	conn, err := net.Dial("tcp", r.serve(&http.Server{Handler: http.NotFoundHandler()}))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n")
	if _, err := bufio.NewReader(conn).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	r.stopCleanly()
}
