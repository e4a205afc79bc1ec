package cli

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand"
	"github.com/errand/errand/host/config"
)

const (
	defaultStore  = "errand.db"
	defaultListen = "127.0.0.1:7087"
)

// settings is the config file, under its variables and flags.
type settings struct {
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

const settingAnnotation = "errand-setting"

// markSetting says that flags override the settings of the same names.
func markSetting(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		must(flags.SetAnnotation(name, settingAnnotation, []string{"true"}))
	}
}

func loadSettings(cmd *cobra.Command) (*settings, error) {
	options := config.Options{Name: "errand", EnvPrefix: "ERRAND_", File: cmd.Flag("config").Value.String()}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Annotations[settingAnnotation] != nil {
			options.Args = append(options.Args, "--"+f.Name+"="+f.Value.String())
		}
	})
	s := &settings{Store: defaultStore, Listen: defaultListen, TokenFile: "errand.token", Scripts: true, ScriptsStopWait: 30 * time.Second}
	loaded, err := config.Load(s, options)
	if err != nil {
		return nil, usagef("%w", err)
	}
	s.hasFile = len(loaded.Files) > 0
	return s, nil
}

// isBare reports whether serve was told nothing about jobs, as when it is started only for
// its dashboard. It must then not pass for a new version of another that was.
func (s *settings) isBare() bool {
	return !s.hasFile && s.Program == "" && s.Alert == nil && len(s.HTTPJobs)+len(s.Commands) == 0
}

func (s *settings) programName() string {
	if s.isBare() {
		return "errand serve with no file"
	}
	return cmp.Or(s.Program, "errand serve")
}
