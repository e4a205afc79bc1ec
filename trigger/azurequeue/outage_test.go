package azurequeue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2/sas"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store/memstore"
)

// signedVia returns a connection string with a signature that Azurite accepts.
func (r *rig) signedVia(addr, permissions string) (connection, secret string) {
	key, err := azqueue.NewSharedKeyCredential(testserver.AzuriteAccount, r.azurite.Key)
	check(r.T, err)
	signed, err := sas.AccountSignatureValues{
		Protocol: sas.ProtocolHTTPSandHTTP, ExpiryTime: time.Now().Add(time.Hour), Permissions: permissions, ResourceTypes: "co",
	}.SignWithSharedKey(key)
	check(r.T, err)
	return fmt.Sprintf("QueueEndpoint=http://%s/%s;SharedAccessSignature=?%s", addr, testserver.AzuriteAccount, signed.Encode()), url.QueryEscape(signed.Signature())
}

// breakable returns the address of a way to Azurite that drops the requests for which broken is true.
func (r *rig) breakable(broken func(*http.Request) bool) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.azurite.Addr})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if broken(request) {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, request)
	}))
	r.Cleanup(front.Close)
	return front.Listener.Addr().String()
}

func TestMessageThatWasNotDeletedMakesNoSecondJob(t *testing.T) {
	r := newRig(t)
	var deletes atomic.Int32
	r.config.Connection = r.azurite.ConnectionVia(r.breakable(func(request *http.Request) bool {
		return request.Method == http.MethodDelete && deletes.Add(1) <= 2
	}))
	r.config.Visibility = time.Second
	r.send(encode("a"), "undecodable!")
	r.start(r.must(New(r.client, r.server, echo[string](r), r.config)))
	r.settle()
	r.jobs(1, "echo", errand.Succeeded)
	r.expectPoison("undecodable!")
}

func TestPoisonCopyOutlivesAnOutageAndARestart(t *testing.T) {
	r := newRig(t)
	var down atomic.Bool
	var secret string
	r.config.Connection, secret = r.signedVia(r.breakable(func(*http.Request) bool { return down.Load() }), "rwacp")
	kind := errand.Define[string]("ship")
	kind.Handle(r.server, func(context.Context, string) error {
		r.until("the deletes", func() bool { return r.length() == 0 })
		down.Store(true)
		return errand.Permanent(errors.New("out of stock"))
	})
	r.send(encode("kept"), encode("deleted"))
	trigger := r.must(New(r.client, r.server, kind, r.config))
	stop := r.start(trigger)
	r.untilUnready(trigger, "fetching messages")
	var waiting errand.Page
	r.until("two failed copies", func() bool {
		var err error
		waiting, err = r.client.Find(t.Context(), errand.Filter{Text: r.config.Queue + poisonSuffix})
		return err == nil && len(waiting.Jobs) == 2
	})
	stop()
	if shown := fmt.Sprint(*waiting.Jobs[0], r.log); strings.Contains(shown, secret) {
		t.Errorf("the signature got out: %s", shown)
	}
	_, err := r.client.DeleteWhere(t.Context(), errand.Filter{Kinds: []string{"ship"}, Text: "deleted"})
	check(t, err)

	down.Store(false)
	r.send(encode("sent meanwhile"))
	r.use(r.client)
	r.start(r.must(New(r.client, r.server, echo[string](r), r.config)))
	r.settle()
	r.expectPoison(encode("kept"))
	r.jobs(1, "echo", errand.Succeeded)
}

func TestStoreOutageLosesNothing(t *testing.T) {
	r := newRig(t)
	redis := testserver.StartRedis(t)
	r.use(errand.NewClient(teststore.Open(t, redis.StoreURL())))
	// The store goes away between a fetch and the storing of its messages.
	fetched, stopped := make(chan struct{}), make(chan struct{})
	var first atomic.Bool
	r.config.Connection = r.azurite.ConnectionVia(r.breakable(func(*http.Request) bool {
		if first.CompareAndSwap(false, true) {
			close(fetched)
			<-stopped
		}
		return false
	}))
	r.send(make([]string, 50)...)
	trigger := r.must(New(r.client, r.server, echo[string](r), r.config))
	r.start(trigger)
	<-fetched
	redis.Stop()
	close(stopped)
	r.until("word of the outage", func() bool { return strings.Contains(r.log.String(), "storing jobs failed") })
	if left, err := r.length(), trigger.Ready(t.Context()); left != 50 || err == nil {
		t.Errorf("%d messages are left, and readiness says %v", left, err)
	}
	redis.Start()
	r.untilReady(trigger)
	r.settle()
	r.jobs(50, "echo", errand.Succeeded)
}

func TestRefusedCredentialShowsInHealth(t *testing.T) {
	t.Parallel()
	for name, connection := range map[string]func(*rig) string{
		"key":       func(r *rig) string { return strings.Replace(r.azurite.Connection(), r.azurite.Key, hushKey, 1) },
		"signature": func(r *rig) string { return "http://" + r.azurite.Addr + "/errandtest?" + hushSAS },
		"permission": func(r *rig) string {
			connection, _ := r.signedVia(r.azurite.Addr, "a")
			return connection
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.config.Connection = connection(r)
			r.send("")
			trigger := r.must(New(r.client, r.server, echo[string](r), r.config))
			stop := r.start(trigger)
			r.untilUnready(trigger, "the credential was refused (403 Auth")
			stop()
			if !strings.Contains(r.log.String(), `level=ERROR msg="fetching messages failed"`) {
				t.Error("the log has no error")
			}
		})
	}
}

func TestTokenCredential(t *testing.T) {
	r := newRig(t)
	var granted atomic.Bool
	service := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "Bearer hush" || !granted.Load() {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(service.Close)
	r.config.Connection, r.config.Credential, r.config.Transport = service.URL, fixedToken("hush"), service.Client().Transport
	trigger := r.must(New(r.client, r.server, echo[string](r), r.config))
	r.start(trigger)
	r.untilUnready(trigger, "the credential was refused (403 Forbidden)")
	granted.Store(true)
	r.untilReady(trigger)
}

func TestErrorsHoldNoSignature(t *testing.T) {
	t.Parallel()
	for want, answer := range map[string]http.HandlerFunc{
		"EOF": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"500 Internal Server Error": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("x-ms-error-code", r.URL.RawQuery)
			http.Error(w, r.URL.String(), http.StatusInternalServerError)
		},
		"must end in /ACCOUNT": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest) },
		"302 Found":            func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.String(), http.StatusFound) },
		"malformed": func(w http.ResponseWriter, r *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				fmt.Fprintln(conn, r.URL)
				_ = conn.Close()
			}
		},
		"no ID or no receipt": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<List><QueueMessage/></List>") },
	} {
		service := httptest.NewServer(answer)
		_, q, err := Config{Queue: "abc", Connection: service.URL + "?" + hushSAS}.open()
		check(t, err)
		if _, err := q.fetch(t.Context(), 1, time.Second); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
		service.Close()
	}
}

// inBubble runs a trigger for a minute of fake time, against a transport alone.
func inBubble(t *testing.T, transport transportFunc) (trigger *Trigger, stop func()) {
	client, kind := errand.NewClient(memstore.New()), errand.Define[string]("idle")
	check(t, kind.Publish(t.Context(), client))
	trigger, err := New(client, errand.NewServer(client, errand.ServerConfig{}), kind, Config{
		Queue: "abc", Connection: "http://127.0.0.1?" + hushSAS, Transport: transport,
	})
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- trigger.Run(ctx) }()
	time.Sleep(time.Minute)
	return trigger, func() {
		cancel()
		check(t, <-done)
	}
}

func TestPollingBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var polls []time.Time
		_, stop := inBubble(t, func(request *http.Request) (*http.Response, error) {
			polls = append(polls, time.Now())
			return &http.Response{StatusCode: http.StatusOK, Request: request, Body: io.NopCloser(strings.NewReader("<QueueMessagesList/>"))}, nil
		})
		stop()
		for i := range len(polls) - 1 {
			if gap, most := polls[i+1].Sub(polls[i]), min(firstPause<<i, 5*time.Second); gap > most || gap < most*4/5 {
				t.Errorf("pause %d is %s, want up to %s", i, gap, most)
			}
		}
		if len(polls) < 15 {
			t.Errorf("only %d polls", len(polls))
		}
	})
}

func TestSilentServiceShowsInHealthAndDoesNotHoldUpAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trigger, stop := inBubble(t, func(request *http.Request) (*http.Response, error) {
			<-request.Context().Done()
			return nil, request.Context().Err()
		})
		if err := trigger.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "did not answer") {
			t.Errorf("readiness says %v", err)
		}
		began := time.Now()
		stop()
		if time.Since(began) > stopGrace {
			t.Errorf("the stop took %s", time.Since(began))
		}
	})
}

func TestFullBacklogClearsAnOldFetchError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trigger, stop := inBubble(t, func(*http.Request) (*http.Response, error) { return nil, io.EOF })
		defer stop()
		if trigger.Ready(t.Context()) == nil {
			t.Error("it is ready, though no fetch works")
		}
		_, err := trigger.client.EnqueueMany(t.Context(), slices.Repeat([]errand.Request{errand.Define[string]("idle").With("")}, trigger.config.Backlog))
		check(t, err)
		time.Sleep(time.Minute)
		check(t, trigger.Ready(t.Context()))
	})
}

func TestSilentHandshakeIsHungUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q, err := Config{Queue: "abc", Connection: "https://127.0.0.1?" + hushSAS}.open()
		check(t, err)
		near, far := net.Pipe()
		defer func() { _ = far.Close() }()
		check(t, far.SetReadDeadline(time.Now().Add(time.Hour)))
		q.http.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) { return near, nil }
		if _, err := q.fetch(t.Context(), 1, time.Second); err == nil {
			t.Error("the fetch worked")
		}
		_, err = io.Copy(io.Discard, far)
		check(t, err)
	})
}
