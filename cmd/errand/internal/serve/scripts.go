package serve

import (
	"errors"
	"os"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
	"github.com/errand/errand/script/kudu"
)

// commandSettings are an entry of the config file's commands.
type commandSettings struct {
	Name            string `config:"-"` // It is the entry's key.
	Run, Shell, Dir string
	Env             map[string]string
	EnvFile         string
	Stdin           *string

	Schedule, Zone string
	Missed         errand.Missed
	Overlap        errand.Overlap

	Retries                        int
	Timeout, IdleTimeout, StopWait time.Duration
}

func (d *declarations) addCommand(name string, s commandSettings) error {
	if s.Schedule == "" && (s.Zone != "" || s.Missed != 0) {
		return errors.New("zone and missed belong to a schedule, and there is none")
	}
	s.Name = name
	command := script.Command(s)
	schedules, err := script.Config{Commands: []script.Command{command}, Site: siteSettings()}.Schedules()
	d.commands, d.schedules = append(d.commands, command), append(d.schedules, schedules...)
	return err
}

func siteSettings() script.Site { return script.SiteFromEnv(os.Getenv) }

func (s *serving) addScripts() error {
	c := s.settings
	if !c.Scripts {
		return nil
	}
	const shortestLease = 5 * time.Second // A server's lease may be shorter than a script's can be.
	config := script.Config{
		Dir: c.ScriptsDir, WatchDir: c.Jobs, Commands: s.declared.commands, Site: siteSettings(),
		Name: c.Name, StopBudget: c.ScriptsStopWait, Logger: s.loggerOf("scripts"),
	}
	if c.Lease != 0 {
		config.Lease = max(c.Lease, shortestLease)
	}
	runner, err := script.NewRunner(s.client, s.server, config)
	if err != nil {
		return err
	}
	kudu.HandleHooks(s.client, s.server)
	// Continuous scripts stop first. Runs are asked to stop only when the server's grace is over.
	s.host.ShutdownTimeout += 2 * c.ScriptsStopWait
	s.host.Add("scripts", runner)
	return nil
}
