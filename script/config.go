package script

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/script/internal/webjobs"
)

// Config is a runner's settings. The zero value works.
type Config struct {
	// Dir holds scripts' data folders, under data, and their working copies, under
	// work. The default is errand-scripts in the current folder.
	Dir string
	// WatchDir, if set, is a folder of scripts: each of its triggered/NAME and continuous/NAME
	// is deployed when it changes, and withdrawn when it goes.
	WatchDir string
	// Commands are the commands that this server runs. See also [Config.Schedules].
	Commands []Command
	// Site is usually [SiteFromEnv].
	Site Site

	// Name is what the server is called in statuses and in a script's "host". The
	// default is the host's name.
	Name string
	// StopBudget, if set, is how long the program may take to shut down. A script
	// that asks for longer gets a warning.
	StopBudget time.Duration
	// Lease is how long a single-instance script's server may be silent before
	// another starts it. The default is 10 s, and the least 5 s.
	Lease time.Duration
	// Logger gets deploys from the folder and trouble with the store. The default is slog's.
	Logger *slog.Logger
}

// Schedules returns the schedules of the commands. They belong in the server's
// [errand.ServerConfig], so that one goes away when no server declares it.
func (c Config) Schedules() (schedules []errand.Schedule, err error) {
	seen := map[string]bool{}
	for _, command := range c.Commands {
		kind, schedule, err := command.declaration(&c.Site)
		if err != nil {
			return nil, err
		}
		if seen[kind.Name()] {
			return nil, refusal.Invalid("two commands are named %q", command.Name)
		}
		seen[kind.Name()] = true
		if schedule != nil {
			schedules = append(schedules, *schedule)
		}
	}
	return schedules, nil
}

func (c Config) resolved() (_ Config, err error) {
	// A server that loses a lease has its last three tenths to end the process, so a lease cannot be very short.
	const shortestLease = 5 * time.Second
	c.Lease = cmp.Or(c.Lease, 10*time.Second)
	if c.Lease < shortestLease {
		return c, refusal.Invalid("the lease of scripts is %s; the least is %s", c.Lease, shortestLease)
	}
	if c.Site.Zone, err = webjobs.Zone(c.Site.Zone); err != nil {
		return c, refusal.Invalid("the zone of scripts (WEBSITE_TIME_ZONE): %w", err)
	}
	if c.Name == "" {
		if c.Name, err = os.Hostname(); err != nil {
			return c, fmt.Errorf("naming the server: %w", err)
		}
	}
	if c.WatchDir != "" {
		if c.WatchDir, err = filepath.Abs(c.WatchDir); err != nil {
			return c, err
		}
		if _, err := os.ReadDir(c.WatchDir); err != nil {
			return c, refusal.Invalid("the folder of scripts: %w", err)
		}
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Dir, err = filepath.Abs(cmp.Or(c.Dir, "errand-scripts"))
	return c, err
}
