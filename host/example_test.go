package host_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/errand/errand/host"
)

type resource string

func (r resource) Start(context.Context) error   { fmt.Println("open", r); return nil }
func (r resource) Run(ctx context.Context) error { <-ctx.Done(); return nil }
func (r resource) Stop(context.Context) error    { fmt.Println("close", r); return nil }

func Example() {
	// A real program passes context.Background and stops on SIGINT or SIGTERM.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	h := host.New()
	h.Add("database", resource("database"))
	h.Add("cache", resource("cache"))
	h.OnStarted(func(context.Context) { fmt.Println("started"); stop() })
	h.OnStopping(func(context.Context) { fmt.Println("stopping") })
	fmt.Println(h.Run(ctx))
	// Output:
	// open database
	// open cache
	// started
	// stopping
	// close cache
	// close database
	// <nil>
}

func ExampleFunc() {
	h := host.New()
	h.Add("feed", host.Func(func(context.Context) error { return errors.New("connection lost") }))
	fmt.Println(h.Run(context.Background()))
	// Output: service "feed" failed: connection lost
}

func ExampleRestartOnFailure() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	attempt := 0
	h := host.New()
	h.Add("feed", host.Func(func(context.Context) error {
		attempt++
		fmt.Println("attempt", attempt)
		if attempt == 1 {
			return errors.New("connection lost")
		}
		stop()
		return nil
	}), host.RestartOnFailure())
	fmt.Println(h.Run(ctx))
	// Output:
	// attempt 1
	// attempt 2
	// <nil>
}

func ExampleEvery() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	pings := 0
	ping := host.Every(time.Millisecond, func(context.Context) error {
		pings++
		fmt.Println("ping", pings)
		if pings == 3 {
			stop()
		}
		return nil
	})
	fmt.Println(ping.Run(ctx)) // or h.Add("ping", ping)
	// Output:
	// ping 1
	// ping 2
	// ping 3
	// <nil>
}

func ExampleHTTP() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	h := host.New()
	mux := http.NewServeMux()
	mux.Handle("GET /livez", h.Liveness())
	mux.Handle("GET /readyz", h.Readiness())
	web := host.HTTP(&http.Server{Addr: "127.0.0.1:0", Handler: mux, ReadHeaderTimeout: 10 * time.Second})
	h.Add("web", web)

	h.OnStarted(func(context.Context) {
		defer stop()
		response, err := http.Get("http://" + web.Addr().String() + "/readyz")
		if err != nil {
			log.Print(err)
			return
		}
		defer response.Body.Close()
		_, _ = io.Copy(os.Stdout, response.Body)
	})
	fmt.Println(h.Run(ctx))
	// Output:
	// {"ok":true,"host":"running","services":[{"name":"web","state":"running"}]}
	// <nil>
}

type replica struct{ host.Func }

func (replica) Ready(context.Context) error { return errors.New("still catching up") }

func ExampleReadyChecker() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	h := host.New()
	h.Add("replica", replica{func(ctx context.Context) error { <-ctx.Done(); return nil }})
	h.OnStarted(func(context.Context) {
		defer stop()
		probe := httptest.NewRecorder()
		h.Readiness().ServeHTTP(probe, httptest.NewRequest(http.MethodGet, "/readyz", nil))
		fmt.Println(probe.Code, probe.Body)
	})
	if err := h.Run(ctx); err != nil {
		log.Print(err)
	}
	// Output: 503 {"ok":false,"host":"running","services":[{"name":"replica","state":"not ready"}]}
}

func ExampleWorkQueue() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	queue := &host.WorkQueue{Workers: 1, Backlog: 100}
	signUp := func(w http.ResponseWriter, r *http.Request) {
		name := r.FormValue("name") // the request itself is not ours once the handler returns
		err := queue.Enqueue(r.Context(), func(context.Context) error {
			fmt.Println("welcome,", name)
			return nil
		})
		if err != nil {
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		}
	}

	h := host.New()
	h.Add("work", queue) // before the web server, so that it stops after it
	h.OnStarted(func(context.Context) {
		signUp(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/?name=Ada", nil))
		stop()
	})
	fmt.Println(h.Run(ctx))
	// Output:
	// welcome, Ada
	// <nil>
}

func ExampleGrace() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	upload := host.Every(time.Hour, func(ctx context.Context) error {
		grace, cancel := host.Grace(ctx)
		defer cancel()
		stop() // the shutdown begins in the middle of an upload
		fmt.Println(ctx.Err(), "but", grace.Err())
		return nil
	})
	fmt.Println(upload.Run(ctx))
	// Output:
	// context canceled but <nil>
	// <nil>
}

func ExampleLogger() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	h := host.New()
	h.Logger = slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))
	h.Add("disk", host.Every(time.Minute, func(ctx context.Context) error {
		host.Logger(ctx).Warn("nearly full")
		stop()
		return nil
	}))
	if err := h.Run(ctx); err != nil {
		log.Print(err)
	}
	// Output: level=WARN msg="nearly full" service=disk
}
