package serve

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/host"
	"github.com/errand/errand/store/anystore"
	"github.com/errand/errand/telemetry"
)

// serving is what the parts of errand serve share.
type serving struct {
	out      *console.Output
	settings *Settings
	declared *declarations
	tokens   tokens
	logger   *slog.Logger
	host     *host.Host
	client   *errand.Client
	metrics  *telemetry.Metrics
	routes   *http.ServeMux
	server   *errand.Server    // addJobs sets it.
	web      *host.HTTPService // addListener sets it.
	version  string
}

// Command returns errand serve, which logs the given version as it starts.
func Command(version string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a server, the dashboard, scripts and the config file's jobs",
		Long: `Run a server, the dashboard, scripts and the config file's jobs, until SIGINT or SIGTERM.

The admin token is ERRAND_TOKEN. Without it, serve makes one, keeps it in a file
that only this user can read, and on a terminal prints a link that signs in.`,
		RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd, version) },
	}
	cmd.Flags().String("listen", defaultListen, "the `ADDRESS` of the dashboard and the API")
	cmd.Flags().Int("workers", 0, "run at most `N` jobs at once (default 100)")
	cmd.Flags().String("jobs", "", "deploy and watch the scripts in `DIR`/triggered and DIR/continuous")
	_ = cmd.MarkFlagDirname("jobs") // It fails only for an unknown flag.
	return cmd
}

func run(cmd *cobra.Command, version string) (err error) {
	s := &serving{version: version, out: console.New(cmd), host: host.New(), routes: http.NewServeMux()}
	if err := leaveSystemFolder(); err != nil {
		return err
	}
	if s.settings, err = LoadSettings(cmd); err != nil {
		return err
	}
	if s.declared, err = s.settings.declarations(); err != nil {
		return err
	}
	logger, closeLog, err := s.settings.Logging.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeLog()) }()
	s.logger, s.host.Logger = logger, logger

	store, err := anystore.Open(cmd.Context(), s.settings.Store)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	slog.SetDefault(logger)
	s.client = errand.NewClient(store)
	s.metrics = telemetry.NewMetrics(s.client)

	if s.tokens, err = loadTokens(s.settings.TokenFile); err != nil {
		return err
	}
	s.tokens.warnIfShort(logger)
	// The host starts services in this order, and stops them in reverse. So a port that is in use
	// fails the start before any job is touched, and no request is answered before the kinds are published.
	for _, add := range []func() error{s.addListener, s.addJobs, s.addScripts, s.addTriggers, s.addWeb} {
		if err := add(); err != nil {
			return err
		}
	}
	return s.host.Run(cmd.Context())
}

func (s *serving) loggerOf(service string) *slog.Logger {
	return s.logger.With(host.ServiceKey, service)
}

func (s *serving) addJobs() error {
	c := s.settings
	s.server = errand.NewServer(s.client, errand.ServerConfig{
		Name: c.Name, Program: c.programName(), Workers: c.Workers, Queues: c.Queues, StrictQueues: c.StrictQueues,
		StopGrace: c.StopGrace, Lease: c.Lease, Retention: c.Retention, Schedules: s.declared.schedules,
		Middleware: []errand.Middleware{s.metrics.Middleware}, Logger: s.loggerOf("jobs"), EchoJobLogs: c.EchoJobLogs,
	})
	for kind, endpoint := range s.declared.endpoints {
		kind.Handle(s.server, endpoint.Call)
	}
	// The time after the handlers' grace is for handing their jobs back.
	s.host.ShutdownTimeout = max(host.DefaultShutdownTimeout, c.StopGrace+10*time.Second)
	if !c.isBare() {
		s.host.Add("alert", atStart(func(ctx context.Context) error { return s.declared.setAlert(ctx, s.client) }))
	}
	s.host.Add("jobs", s.server)
	s.host.OnStarted(s.logStore)
	return nil
}

// logStore says which store is in use, and what doctor would say of its settings.
func (s *serving) logStore(ctx context.Context) {
	s.logger.Info("serving", "store", s.client.Store().Traits().Name, "version", s.version)
	warnings, err := s.client.Store().Check(ctx)
	if err != nil && ctx.Err() == nil {
		s.logger.Warn("the store's settings could not be checked", "error", err)
	}
	for _, warning := range warnings {
		s.logger.Warn(warning)
	}
}

// atStart is a service whose whole work is done before the next one starts.
type atStart func(context.Context) error

func (f atStart) Start(ctx context.Context) error { return f(ctx) }
func (atStart) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// ServiceCommand returns errand service, which works only on Windows.
func ServiceCommand() *cobra.Command {
	install := &cobra.Command{
		Use:   "install",
		Short: "Install and start the service",
		Long: `Install errand serve as the Windows service "errand", and start it. It needs an elevated prompt.

This program is copied to %ProgramFiles%\errand. The config file, the store, the
token, the log and scripts are in %ProgramData%\errand, which only administrators
and the service can open. The service runs as NT SERVICE\errand, which has no
special rights, starts with Windows, and restarts after a failure.`,
		RunE: installService,
	}
	remove := &cobra.Command{Use: "remove", Short: "Stop and remove the service; its folders stay", RunE: removeService}
	cmd := &cobra.Command{Use: "service", Short: "Run errand serve as a Windows service"}
	cmd.AddCommand(install, remove)
	return cmd
}
