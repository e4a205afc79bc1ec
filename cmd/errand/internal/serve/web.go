package serve

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/cmd/errand/internal/private"
	"github.com/errand/errand/host"
	"github.com/errand/errand/host/stall"
	"github.com/errand/errand/internal/front/bearer"
	"github.com/errand/errand/script"
	"github.com/errand/errand/script/kudu"
	"github.com/errand/errand/web"
)

func (s *serving) addListener() error {
	if _, _, err := net.SplitHostPort(s.settings.Listen); err != nil {
		return exit.Usagef("listen: %w; write 127.0.0.1:7087, or :7087 for every interface", err)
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
		return exit.Usagef("%w", err)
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
// collected as a log. A token from the environment is never printed.
func (s *serving) printLink(context.Context) {
	listening := s.web.Addr().(*net.TCPAddr)
	name := listening.IP.String()
	if listening.IP.IsUnspecified() {
		name = "localhost"
	}
	address := "http://" + net.JoinHostPort(name, strconv.Itoa(listening.Port))
	switch {
	case s.tokens.file == "":
		s.out.Printf("Dashboard: %s/", address)
	case s.out.OnTerminal:
		s.out.Printf("Sign in: %s%s", address, web.SignInPath(s.tokens.admin))
	default:
		s.out.Printf("Dashboard: %s/", address)
		s.out.Printf("Sign in with the token in %s", s.tokens.file)
	}
	if err := s.out.Flush(); err != nil {
		s.logger.Warn("the dashboard's address could not be printed", "error", err)
	}
}

// tokens say who may enter. They are not settings, so that nobody writes one in a config file.
type tokens struct {
	admin, viewer string
	file          string // where the admin token is kept, unless the environment has it
}

func loadTokens(path string) (t tokens, err error) {
	t.admin, t.viewer = strings.TrimSpace(os.Getenv("ERRAND_TOKEN")), strings.TrimSpace(os.Getenv("ERRAND_VIEWER_TOKEN"))
	if t.admin != "" {
		return t, nil
	}
	if t.file, err = filepath.Abs(path); err != nil {
		return t, err
	}
	t.admin = rand.Text()
	err = private.Write(path, func(file io.Writer) error {
		_, err := fmt.Fprintln(file, t.admin)
		return err
	})
	if errors.Is(err, fs.ErrExist) {
		t.admin, err = readToken(path)
	}
	if err != nil {
		return t, fmt.Errorf("the admin token: %w\nSet ERRAND_TOKEN, or token-file to another path", err)
	}
	return t, nil
}

// warnIfShort warns of weak tokens that a person chose. A guessed admin token can run code.
func (t tokens) warnIfShort(logger *slog.Logger) {
	const shortest = 20
	for _, token := range []struct{ name, text string }{{"admin", t.admin}, {"viewer", t.viewer}} {
		if token.text != "" && len(token.text) < shortest {
			logger.Warn(fmt.Sprintf("the %s token has under %d characters and may be guessed; make one with: openssl rand -hex 16", token.name, shortest))
		}
	}
}

func readToken(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 4096))
	token := strings.TrimSpace(string(text))
	switch {
	case err != nil:
		return "", err
	case token == "":
		return "", fmt.Errorf("%s is empty; delete it to get a new token", path)
	}
	return token, private.Check(file)
}

// require lets through the requests that bear either token.
func (t tokens) require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if given := bearer.Of(r); bearer.Matches(given, t.admin) || bearer.Matches(given, t.viewer) {
			next.ServeHTTP(w, r)
			return
		}
		bearer.Challenge(w)
		http.Error(w, "send a valid token as Authorization: Bearer", http.StatusUnauthorized)
	})
}
