package stall_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/host/stall"
	"github.com/errand/errand/internal/dev/testserver"
)

const (
	get  = "GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
	post = "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 10\r\n\r\n"
)

// send gives the server time-outs that are too short, which the limits must replace.
func send(t *testing.T, request string, handler http.HandlerFunc) net.Conn {
	return testserver.StartPipeServer(t, &http.Server{
		Handler: stall.Limit(handler, time.Minute, time.Minute), ReadTimeout: time.Second, WriteTimeout: time.Second,
	}).Send(request)
}

// wantEnd reads until the server hangs up.
func wantEnd(t *testing.T, conn net.Conn, after time.Duration, want string) {
	t.Helper()
	start := time.Now()
	got, err := io.ReadAll(conn)
	if took := time.Since(start).Truncate(time.Second); err != nil || took != after || !strings.Contains(string(got), want) {
		t.Errorf("got %.200q and %v after %v; want %q after %v", got, err, took, want, after)
	}
}

func TestStalledBodyIsCutOff(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		after   time.Duration
		want    string
	}{
		"unread":           {func(http.ResponseWriter, *http.Request) {}, 10 * time.Second, "200 OK"},
		"with a long page": {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "%9000s", "end") }, 10 * time.Second, "end"},
		"closed":           {func(_ http.ResponseWriter, r *http.Request) { _ = r.Body.Close() }, time.Minute, "200 OK"},
		"read": {func(w http.ResponseWriter, r *http.Request) {
			_, err := io.ReadAll(r.Body)
			fmt.Fprint(w, err)
		}, 70 * time.Second, "timeout"},
		"under the handler's deadline": {func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Hour))
			_, err := io.ReadAll(r.Body)
			fmt.Fprint(w, err)
		}, time.Hour + 10*time.Second, "timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { wantEnd(t, send(t, post, c.handler), c.after, c.want) })
		})
	}
}

func TestSlowUploadAndLongWorkGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := send(t, post, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			time.Sleep(time.Hour)
			fmt.Fprintln(w, string(body), err, r.Context().Err())
		})
		for i := range 10 {
			time.Sleep(59 * time.Second)
			fmt.Fprint(conn, i)
		}
		wantEnd(t, conn, time.Hour+time.Second, "0123456789 <nil> <nil>") // it is kept for another request
	})
}

func TestSlowReaderGetsAllAndStalledOneIsCutOff(t *testing.T) {
	for _, size := range []int{10, 1 << 20} {
		synctest.Test(t, func(t *testing.T) {
			page := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat(" ", size), "end") }
			slow, stalled := send(t, get, page), send(t, get, page)
			for range size / (40 << 10) {
				time.Sleep(59 * time.Second)
				if _, err := io.CopyN(io.Discard, slow, 40<<10); err != nil {
					t.Fatal(err)
				}
			}
			wantEnd(t, slow, 0, "end")
			time.Sleep(61 * time.Second)
			if got, _ := io.ReadAll(stalled); len(got) > 0 {
				t.Errorf("a stalled client still got %d bytes", len(got))
			}
		})
	}
}

func TestQuietStreamAndHijackedConnectionGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wantEnd(t, send(t, get, func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			time.Sleep(time.Hour)
			fmt.Fprint(w, "late")
		}), time.Hour, "late")
		wantEnd(t, send(t, post, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			time.AfterFunc(time.Hour, func() {
				fmt.Fprint(conn, "late")
				_ = conn.Close()
			})
		}), time.Hour, "late")
	})
}

func TestHTTP2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var protocols http.Protocols
		protocols.SetUnencryptedHTTP2(true)
		echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Hour)
			body, err := io.ReadAll(r.Body)
			fmt.Fprint(w, string(body), " ", err)
			time.Sleep(time.Hour)
		})
		server := testserver.StartPipeServer(t, &http.Server{
			Handler: stall.Limit(echo, time.Minute, time.Minute), Protocols: &protocols,
			ReadTimeout: time.Second, WriteTimeout: time.Second,
		})
		client := http.Client{Transport: &http.Transport{
			Protocols:   &protocols,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return server.Dial(), nil },
		}}
		body, sender := io.Pipe()
		go fmt.Fprint(sender, "half")
		response, err := client.Post("http://pipe", "text/plain", body)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		defer sender.Close()
		if got, err := io.ReadAll(response.Body); err != nil || string(got) != "half i/o timeout" {
			t.Errorf("got %q and %v", got, err)
		}
	})
}
