package cli

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/host"
	"github.com/errand/errand/store/anystore"
	"github.com/errand/errand/telemetry"
)

// serving is what the parts of errand serve share.
type serving struct {
	out      *output
	settings *settings
	declared *declarations
	tokens   tokens
	logger   *slog.Logger
	host     *host.Host
	client   *errand.Client
	metrics  *telemetry.Metrics
	routes   *http.ServeMux
	server   *errand.Server    // from addJobs on
	web      *host.HTTPService // from addListener on

	onTerminal bool // standard output is one
}

// serveParts add services to the host, which starts them in this order and stops
// them in reverse. A taken port thus fails the start before any job is touched,
// and no request is answered before the kinds are published.
var serveParts = []func(*serving) error{
	(*serving).addListener,
	(*serving).addJobs,
	(*serving).addScripts,
	(*serving).addTriggers,
	(*serving).addWeb,
}

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a server, the dashboard, scripts and the config file's jobs",
		Long: `Run a server, the dashboard, scripts and the config file's jobs, until SIGINT or SIGTERM.

The admin token is ERRAND_TOKEN. Without it, serve makes one, keeps it in a file
that only this user can read, and on a terminal prints a link that signs in.`,
		Args: takes(0, 0),
		RunE: serve,
	}
	cmd.Flags().String("listen", defaultListen, "the `ADDRESS` of the dashboard and the API")
	cmd.Flags().Int("workers", 0, "run at most `N` jobs at once (default 100)")
	cmd.Flags().String("jobs", "", "deploy and watch the scripts in `DIR`/triggered and DIR/continuous")
	must(cmd.MarkFlagDirname("jobs"))
	markSetting(cmd.Flags(), "jobs", "listen", "workers")
	return cmd
}

func serve(cmd *cobra.Command, _ []string) (err error) {
	s := &serving{out: newOutput(cmd), host: host.New(), routes: http.NewServeMux(), onTerminal: isTerminal(cmd.OutOrStdout())}
	if err := leaveSystemFolder(); err != nil {
		return err
	}
	if s.settings, err = loadSettings(cmd); err != nil {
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
	for _, add := range serveParts {
		if err := add(s); err != nil {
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
	// What is left after the handlers' grace is for handing their jobs back.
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
	s.logger.Info("serving", "store", s.client.Store().Traits().Name, "version", readVersion().Version)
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
