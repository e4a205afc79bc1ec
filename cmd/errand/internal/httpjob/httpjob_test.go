package httpjob

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store/memstore"
)

// attempt runs one attempt against a handler, through a URL and headers that are
// full of secrets, and checks that none of them is stored.
func attempt(t *testing.T, s Settings, args string, handler http.HandlerFunc) *errand.Job {
	t.Helper()
	remote := httptest.NewServer(handler)
	defer remote.Close()
	s.URL = strings.Replace(remote.URL, "//", "//user:hush-password@", 1) + "/hush-path?key=hush-query"
	if s.Headers == nil {
		s.Headers = map[string]string{"x-api-key": "hush-header\n"}
	}
	endpoint, err := New(s)
	if err != nil {
		t.Fatal(err)
	}
	var logged strings.Builder
	client := errand.NewClient(memstore.New())
	server := errand.NewServer(client, errand.ServerConfig{Logger: slog.New(slog.NewTextHandler(&logged, nil)), EchoJobLogs: true})
	kind := errand.Define[json.RawMessage]("call", errand.Backoff(100*time.Hour, 100*time.Hour))
	kind.Handle(server, endpoint.Call)
	id, err := client.Enqueue(t.Context(), kind.With(json.RawMessage(args)))
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	job, err := client.Job(t.Context(), id)
	if err != nil {
		t.Fatal(err)
	}
	if all := fmt.Sprint(job.History, job.Error, string(job.Result), logged.String()); strings.Contains(all, "hush") {
		t.Errorf("a secret got out: %s", all)
	}
	return job
}

func TestRequest(t *testing.T) {
	const args = `{"url": "/elsewhere", "n": 1970670598291982290}`
	for _, c := range []struct {
		settings   Settings
		args, want string
	}{
		{Settings{}, "", "GET   hush-header user"},
		{Settings{}, args, "POST application/json " + args + " hush-header user"},
		{Settings{Method: "delete"}, "null", "DELETE   hush-header user"},
		{Settings{Headers: map[string]string{"content-type": "a/b", "Authorization": "Bearer hush"}}, "1", "POST a/b 1  "},
	} {
		seen := make(chan *http.Request, 1)
		job := attempt(t, c.settings, c.args, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			user, _, _ := r.BasicAuth()
			if got := strings.Join([]string{r.Method, r.Header.Get("Content-Type"), string(body), r.Header.Get("X-Api-Key"), user}, " "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			seen <- r
		})
		var result Result
		if err := job.DecodeResult(&result); err != nil || job.State != errand.Succeeded || result.Status != http.StatusOK {
			t.Fatalf("%s with %+v, %v", job.State, result, err)
		}
		r := <-seen
		if r.RequestURI != "/hush-path?key=hush-query" || r.Header.Get("Idempotency-Key") != job.ID.String() || r.Header.Get("Errand-Attempt") != "1" {
			t.Errorf("got %s with %v", r.RequestURI, r.Header)
		}
	}
}

func TestStatusDecidesWhatFollows(t *testing.T) {
	const backoff = 100 * time.Hour
	for _, c := range []struct {
		status     int
		retryAfter string
		expect     []int
		state      errand.State
		wait       time.Duration
	}{
		{status: 204, state: errand.Succeeded},
		{status: 404, expect: []int{404}, state: errand.Succeeded},
		{status: 200, expect: []int{201}, state: errand.Retrying, wait: backoff},
		{status: 307, state: errand.Failed},
		{status: 404, state: errand.Failed},
		{status: 408, state: errand.Retrying, wait: backoff},
		{status: 429, state: errand.Retrying, wait: backoff},
		{status: 500, state: errand.Retrying, wait: backoff},
		{status: 429, retryAfter: "7200", state: errand.Retrying, wait: 2 * time.Hour},
		{status: 403, retryAfter: "3600", state: errand.Retrying, wait: time.Hour},
	} {
		t.Run(fmt.Sprint(c.status, c.retryAfter, c.expect), func(t *testing.T) {
			job := attempt(t, Settings{Expect: c.expect}, "", func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/hush-path" {
					t.Error("the redirect was followed")
				}
				w.Header().Set("Location", "/hush-elsewhere")
				w.Header().Set("Retry-After", c.retryAfter)
				w.WriteHeader(c.status)
				fmt.Fprint(w, r.URL, r.Header)
			})
			if job.State != c.state || job.State != errand.Succeeded && !strings.Contains(job.Error, fmt.Sprint(": ", c.status)) {
				t.Errorf("%s with %q, want %s", job.State, job.Error, c.state)
			}
			if wait := job.RunAt.Sub(job.Changed); c.wait > 0 && (wait-c.wait).Abs() > c.wait/9 {
				t.Errorf("it waits %s, want %s", wait, c.wait)
			}
		})
	}
}

func TestBrokenAnswersAreRetried(t *testing.T) {
	garble := func(format string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			fmt.Fprintf(conn, format, r.RequestURI)
		}
	}
	for want, handler := range map[string]http.HandlerFunc{
		"malformed HTTP status": garble("GET %s HTTP/1.1\r\n\r\n"),
		"malformed MIME header": garble("HTTP/1.1 200 OK\r\n%s\r\n\r\n"),
		"GET http://127.0.0.1":  garble("%.0s"),
	} {
		if job := attempt(t, Settings{}, "", handler); job.State != errand.Retrying || !strings.Contains(job.Error, want) {
			t.Errorf("%s with %q, want %q", job.State, job.Error, want)
		}
	}
	job := attempt(t, Settings{Timeout: 10 * time.Millisecond}, "", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if job.State != errand.Retrying || !strings.HasSuffix(job.Error, "no answer in 10ms") {
		t.Errorf("%s with %q", job.State, job.Error)
	}
}

// The time-out is no help here: it may be long, and net/http drops it after a 101.
func TestEndlessBodyDoesNotHoldTheJob(t *testing.T) {
	for head, want := range map[string]errand.State{
		"200 OK\r\nContent-Type: text/event-stream":                            errand.Succeeded,
		"101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket": errand.Retrying,
	} {
		job := attempt(t, Settings{Timeout: time.Hour}, "", func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			fmt.Fprintf(conn, "HTTP/1.1 %s\r\n\r\n", head)
			_, _ = io.Copy(io.Discard, conn) // until the job hangs up
		})
		if job.State != want {
			t.Errorf("%.3s: %s with %q, want %s", head, job.State, job.Error, want)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	at := func(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }
	for _, c := range []struct {
		text, date string
		want       time.Duration
	}{
		{"120", "", 2 * time.Minute},
		{"99999999999999999999999", "", maxRetryAfter},
		{at(time.Hour), "", time.Hour},
		{at(time.Hour), at(50 * time.Minute), 10 * time.Minute},
		{at(1000 * time.Hour), "", maxRetryAfter},
		{at(-time.Hour), "", 0},
		{"-5", "", 0},
		{"soon", "", 0},
	} {
		if got := retryAfter(http.Header{"Retry-After": {c.text}, "Date": {c.date}}, now); got != c.want {
			t.Errorf("%q sent at %q: got %s, want %s", c.text, c.date, got, c.want)
		}
	}
}

func TestBadSettingsAreRefusedWithoutQuotingThem(t *testing.T) {
	const good = "http://127.0.0.1/hush"
	for _, c := range []struct {
		settings Settings
		want     string
	}{
		{Settings{}, "url is missing"},
		{Settings{URL: "localhost/hush"}, "must begin with http"},
		{Settings{URL: "127.0.0.1:80/hush"}, "must begin with http"},
		{Settings{URL: "file:///hush"}, "must begin with http"},
		{Settings{URL: "http://u:hush/x@127.0.0.1"}, "malformed"},
		{Settings{URL: "http://u:12#hush@127.0.0.1"}, "malformed"},
		{Settings{URL: good + "%zz"}, "malformed"},
		{Settings{URL: good, Method: "GET /hush"}, "one word"},
		{Settings{URL: good, Method: "PUT."}, "one word"},
		{Settings{URL: good + "/${KEY}"}, "not expanded"},
		{Settings{URL: good, Headers: map[string]string{"Key": "hush ${KEY}"}}, "not expanded"},
		{Settings{URL: good, Headers: map[string]string{"Key": "Bearer\u00a0hush"}}, "no-break space"},
		{Settings{URL: good, Headers: map[string]string{"Key": ""}}, "Key is empty"},
		{Settings{URL: good, Timeout: -1}, "negative"},
		{Settings{URL: good, Expect: []int{20}}, "200 to 599"},
		{Settings{URL: good, Headers: map[string]string{"Bearer hush": "x"}}, "header's name"},
		{Settings{URL: good, Headers: map[string]string{"Key": "hush\r\nMore: x"}}, "Key has a line break"},
		{Settings{URL: good, Headers: map[string]string{"Key": "hush", "key": "hush"}}, "Key is given twice"},
	} {
		if _, err := New(c.settings); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%+v: got %v, want %q", c.settings, err, c.want)
		}
	}
}
