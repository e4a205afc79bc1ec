package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/cmd/errand/internal/httpjob"
	"github.com/errand/errand/host/config"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/script"
)

const (
	// DefaultStore is the store of a command that names none.
	DefaultStore  = "errand.db"
	defaultListen = "127.0.0.1:7087"
)

// Settings are the keys of the config file. Variables and flags override them.
type Settings struct {
	Store     string
	Listen    string
	TokenFile string
	Origins   []string

	Name, Program string
	Workers       int
	Queues        []errand.QueueConfig
	StrictQueues  bool
	StopGrace     time.Duration
	Lease         time.Duration
	Retention     errand.Retention

	Scripts          bool
	Jobs, ScriptsDir string
	ScriptsStopWait  time.Duration
	Commands         map[string]commandSettings

	HTTPJobs map[string]httpJobSettings
	Alert    *webhookSettings
	Triggers map[string]triggerSettings

	Logging     config.Logging
	EchoJobLogs bool

	hasFile bool
}

// settingFlags override the settings of the same names.
var settingFlags = []string{"store", "jobs", "listen", "workers"}

// LoadSettings reads the config file, the variables and the flags of a command.
func LoadSettings(cmd *cobra.Command) (*Settings, error) {
	options := config.Options{Name: "errand", EnvPrefix: "ERRAND_", File: cmd.Flag("config").Value.String()}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if slices.Contains(settingFlags, f.Name) {
			options.Args = append(options.Args, "--"+f.Name+"="+f.Value.String())
		}
	})
	s := &Settings{Store: DefaultStore, Listen: defaultListen, TokenFile: "errand.token", Scripts: true, ScriptsStopWait: 30 * time.Second}
	loaded, err := config.Load(s, options)
	if err != nil {
		return nil, exit.Usagef("%w", err)
	}
	s.hasFile = len(loaded.Files) > 0
	return s, nil
}

// isBare reports whether serve was told nothing about jobs, as when it is started only for
// its dashboard. It must then leave the schedules and the alert of a configured server alone.
func (s *Settings) isBare() bool {
	return !s.hasFile && s.Program == "" && s.Alert == nil && len(s.HTTPJobs)+len(s.Commands) == 0
}

func (s *Settings) programName() string {
	if s.isBare() {
		return "errand serve with no file"
	}
	return cmp.Or(s.Program, "errand serve")
}

// webhookSettings are a request, and the defaults of the kind that makes it.
type webhookSettings struct {
	httpjob.Settings
	Queue               string
	Priority            int
	Tags                []string
	Retries             *int
	Backoff, MaxBackoff time.Duration
	Limit               int
	Rate                int
	Per                 time.Duration
}

// httpJobSettings are an entry of the config file's http-jobs.
type httpJobSettings struct {
	webhookSettings
	Schedule, Zone string
	Args           json.RawMessage
	Missed         errand.Missed
	Overlap        errand.Overlap
}

// declarations are the config file's jobs once they have been checked.
type declarations struct {
	endpoints map[*errand.Kind[json.RawMessage]]*httpjob.Endpoint
	commands  []script.Command
	schedules []errand.Schedule
	triggers  []trigger
	alert     *errand.Kind[errand.Alert]
	alerting  *errand.Kind[json.RawMessage] // This is the same kind as alert, or nil if the file has no alert.
}

// declarations checks the file's jobs. Its error lists every mistake.
func (s *Settings) declarations() (*declarations, error) {
	d := &declarations{endpoints: map[*errand.Kind[json.RawMessage]]*httpjob.Endpoint{}}
	var errs []error
	check := func(key string, err error) {
		if err != nil {
			errs = append(errs, exit.Usagef("%s: %s", key, refusal.Message(err)))
		}
	}

	// Programs that share a store each have an alert of their own to add and remove.
	alertName := "errand.alert"
	if s.Program != "" {
		alertName += "." + s.Program
	}
	var err error
	d.alert, err = errand.NewKind[errand.Alert](alertName)
	check("program", err)
	if s.Alert != nil {
		d.alerting, err = d.addWebhook(alertName, s.Alert)
		check("alert", err)
	}
	for _, name := range slices.Sorted(maps.Keys(s.HTTPJobs)) {
		if name == alertName {
			check("http-jobs."+name, errors.New("this name is the alert's"))
		}
		check("http-jobs."+name, d.addHTTPJob(name, s.HTTPJobs[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Commands)) {
		check("commands."+name, d.addCommand(name, s.Commands[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Triggers)) {
		check("triggers."+name, d.addTrigger(name, s))
	}
	if !s.Scripts && (s.Jobs != "" || len(s.Commands) > 0) {
		check("scripts", errors.New("jobs and commands need it to be true"))
	}
	if s.ScriptsStopWait < 0 {
		check("scripts-stop-wait", errors.New("it is negative"))
	}
	return d, errors.Join(errs...)
}

func (d *declarations) addWebhook(name string, s *webhookSettings) (*errand.Kind[json.RawMessage], error) {
	endpoint, err := httpjob.New(s.Settings)
	if err != nil {
		return nil, err
	}
	options := []errand.Option{errand.Priority(s.Priority), errand.Tags(s.Tags...)}
	if s.Queue != "" {
		options = append(options, errand.Queue(s.Queue))
	}
	if s.Retries != nil {
		options = append(options, errand.Retries(*s.Retries))
	}
	if s.Backoff != 0 || s.MaxBackoff != 0 {
		most := cmp.Or(s.MaxBackoff, max(s.Backoff, 2*time.Hour))
		options = append(options, errand.Backoff(cmp.Or(s.Backoff, min(3*time.Second, most)), most))
	}
	if s.Limit != 0 {
		options = append(options, errand.Limit(name, s.Limit))
	}
	if s.Rate != 0 || s.Per != 0 {
		options = append(options, errand.Rate(name, s.Rate, cmp.Or(s.Per, time.Second)))
	}
	kind, err := errand.NewKind[json.RawMessage](name, options...)
	if err == nil {
		d.endpoints[kind] = endpoint
	}
	return kind, err
}

func (d *declarations) addHTTPJob(name string, s httpJobSettings) error {
	kind, err := d.addWebhook(name, &s.webhookSettings)
	switch {
	case err != nil:
		return err
	case s.Schedule == "" && (s.Zone != "" || s.Args != nil || s.Missed != 0 || s.Overlap != 0):
		return errors.New("args, zone, missed and overlap belong to a schedule, and there is none")
	case s.Schedule == "":
		return nil
	}
	s.Zone = script.IANAName(s.Zone)
	d.schedules = append(d.schedules, errand.Schedule{
		Name: name, Spec: s.Schedule, Zone: s.Zone, Request: kind.With(s.Args),
		Missed: s.Missed, Overlap: s.Overlap,
	})
	_, err = schedule.ParseTiming(schedule.Timing{Spec: s.Schedule, Zone: s.Zone})
	return err
}

// setAlert brings the store in line with the file. The alert's defaults are
// published first, since a failure anywhere may raise one at once.
func (d *declarations) setAlert(ctx context.Context, client *errand.Client) error {
	if d.alerting == nil {
		return client.RemoveAlert(ctx, d.alert)
	}
	if err := d.alerting.Publish(ctx, client); err != nil {
		return err
	}
	return client.AddAlert(ctx, d.alert)
}

// Problems returns what is wrong with the declared jobs, and names each trigger whose script is not deployed.
func (s *Settings) Problems(ctx context.Context, client *errand.Client) (problems []string) {
	declared, err := s.declarations()
	if err != nil {
		return []string{refusal.Message(err)}
	}
	for _, t := range declared.triggers {
		if !t.toScript {
			continue
		}
		if _, err := client.RequestByName(ctx, t.kind, nil); errors.Is(err, errand.ErrNotFound) {
			problems = append(problems, fmt.Sprintf("triggers.%s fetches nothing, since no triggered script %q is deployed", t.name, s.Triggers[t.name].Script))
		}
	}
	return problems
}
