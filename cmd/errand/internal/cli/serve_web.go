package cli

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/errand/errand/host"
	"github.com/errand/errand/host/stall"
	"github.com/errand/errand/script"
	"github.com/errand/errand/script/kudu"
	"github.com/errand/errand/web"
)

func (s *serving) addListener() error {
	if _, _, err := net.SplitHostPort(s.settings.Listen); err != nil {
		return usagef("listen: %w; write 127.0.0.1:7087, or :7087 for every interface", err)
	}
	// The dashboard and the APIs allow longer pauses to those whom they let in.
	routes := stall.Limit(s.routes, 10*time.Second, 10*time.Second)
	s.web = host.HTTP(&http.Server{Addr: s.settings.Listen, Handler: routes, MaxHeaderBytes: 64 << 10})
	s.host.Add("listener", atStart(s.web.Start))
	return nil
}

func (s *serving) addWeb() error {
	config := web.Config{Token: s.tokens.admin, ViewerToken: s.tokens.viewer, Origins: s.settings.Origins, Logger: s.loggerOf("web")}
	if s.settings.Scripts {
		config.Scripts = script.NewClient(s.client)
	}
	var dashboard http.Handler
	dashboard, err := web.New(s.client, config)
	if err != nil {
		return usagef("%w", err)
	}
	if s.settings.Scripts {
		if dashboard, err = kudu.New(s.client, kudu.Config{Token: s.tokens.admin, Next: dashboard}); err != nil {
			return err
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.metrics, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	s.routes.Handle("/", dashboard)
	s.routes.Handle("GET /livez", s.host.Liveness())
	s.routes.Handle("GET /readyz", s.host.Readiness())
	s.routes.Handle("GET /metrics", s.tokens.require(promhttp.HandlerFor(registry, promhttp.HandlerOpts{})))
	s.host.Add("web", s.web)
	s.host.OnStarted(s.printLink)
	return nil
}

// printLink shows the token only on a terminal, since any other output may be
// collected as a log. One from the environment is never printed.
func (s *serving) printLink(context.Context) {
	listening := s.web.Addr().(*net.TCPAddr)
	name := listening.IP.String()
	if listening.IP.IsUnspecified() {
		name = "localhost"
	}
	address := "http://" + net.JoinHostPort(name, strconv.Itoa(listening.Port))
	switch {
	case s.tokens.file == "":
		s.out.printf("Dashboard: %s/", address)
	case s.onTerminal:
		s.out.printf("Sign in: %s%s", address, web.SignInPath(s.tokens.admin))
	default:
		s.out.printf("Dashboard: %s/", address)
		s.out.printf("Sign in with the token in %s", s.tokens.file)
	}
	if err := s.out.flush(); err != nil {
		s.logger.Warn("the dashboard's address could not be printed", "error", err)
	}
}
