// Webapp is a small newsletter site that keeps slow work out of its requests. It
// has an endpoint for each of the four types of job, one that hands a remote call
// to an in-memory queue, and the dashboard under /errand.
//
//	go run ./examples/webapp
//
//	curl localhost:8080/welcome  -d '{"email": "ada@example.com"}'                        fire and forget
//	curl localhost:8080/reminder -d '{"email": "ada@example.com", "in": "30s"}'           delayed
//	curl localhost:8080/digest   -d '{"email": "ada@example.com", "spec": "0 8 * * MON"}' recurring
//	curl localhost:8080/export   -d '{"email": "ada@example.com"}'                        continuation
//	curl localhost:8080/visit    -d '{"page": "/pricing"}'                                needs --analytics URL
//
// It sends no mail: each message goes to its job's log. Settings also come from
// appsettings.yaml and WEBAPP_ variables; see --help.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"

	"github.com/mattn/go-isatty"

	"github.com/errand/errand"
	"github.com/errand/errand/host"
	"github.com/errand/errand/host/config"
	"github.com/errand/errand/store/sqlitestore"
	"github.com/errand/errand/web"
)

type settings struct {
	Listen    string `help:"address to listen on"`
	Store     string `help:"SQLite file for the jobs"`
	Token     string `help:"the dashboard's token; a new one at each start if not set"`
	Analytics string `help:"URL to tell of each visit"`
	Logging   config.Logging
}

func main() {
	switch err := run(context.Background(), os.Args[1:]); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Println(err)
	case err != nil:
		fmt.Fprintln(os.Stderr, "webapp:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) (err error) {
	s := settings{Listen: "127.0.0.1:8080", Store: "webapp.db"}
	if _, err := config.Load(&s, config.Options{EnvPrefix: "WEBAPP_", Args: args}); err != nil {
		return err
	}
	logger, closeLog, err := s.Logging.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeLog()) }()

	store, err := sqlitestore.Open(ctx, s.Store)
	if err != nil {
		return err
	}
	defer store.Close()
	client := errand.NewClient(store)
	server := errand.NewServer(client, errand.ServerConfig{Logger: logger})
	handleJobs(server, client)

	entrance := "/errand/"
	if s.Token == "" {
		s.Token = rand.Text()
		if isatty.IsTerminal(os.Stdout.Fd()) { // other output may be collected as a log
			entrance = "/errand" + web.SignInPath(s.Token)
		} else {
			logger.Warn("set WEBAPP_TOKEN to sign in to the dashboard")
		}
	}
	dashboard, err := web.New(client, web.Config{Token: s.Token, Prefix: "/errand", Logger: logger})
	if err != nil {
		return err
	}
	app := &site{jobs: client, calls: &host.WorkQueue{}, analytics: s.Analytics}
	mux := app.routes()
	mux.Handle("/errand/", dashboard)
	front := host.HTTP(&http.Server{Addr: s.Listen, Handler: mux})

	// Services stop in reverse, so the last request can still hand work to the others.
	h := host.New()
	h.Logger = logger
	h.Add("jobs", server)
	h.Add("calls", app.calls)
	h.Add("web", front)
	h.OnStarted(func(context.Context) { fmt.Printf("Dashboard: http://%s%s\n", front.Addr(), entrance) })
	return h.Run(ctx)
}
