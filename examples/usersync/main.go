// Usersync keeps a SQLite database supplied with the users of a
// JSONPlaceholder-style API: every 30 seconds it adds those that are missing.
//
//	go run ./examples/usersync --url http://localhost:3000/users
//
// Settings also come from appsettings.json and USERSYNC_ variables; see --help.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/errand/errand/host"
	"github.com/errand/errand/host/config"
)

type settings struct {
	URL      string        `help:"address of the list of users"`
	Database string        `help:"SQLite file, created if missing"`
	Interval time.Duration `help:"time between runs"`
	Timeout  time.Duration `help:"limit for reading each page"`
	Logging  config.Logging
}

func main() {
	switch err := run(os.Args[1:]); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Println(err)
	case err != nil:
		fmt.Fprintln(os.Stderr, "usersync:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	s := settings{
		URL:      "https://jsonplaceholder.typicode.com/users",
		Database: "users.db",
		Interval: 30 * time.Second,
		Timeout:  10 * time.Second,
	}
	if _, err := config.Load(&s, config.Options{EnvPrefix: "USERSYNC_", Args: args}); err != nil {
		return err
	}
	first, err := url.Parse(s.URL)
	switch {
	case err != nil || first.Host == "" || first.Scheme != "http" && first.Scheme != "https":
		return errors.New("url must be an address that begins with http:// or https://")
	case s.Interval <= 0 || s.Timeout <= 0:
		return errors.New("interval and timeout must be positive")
	case s.Database == "":
		return errors.New("database must name a file")
	}
	logger, closeLog, err := s.Logging.Open()
	if err != nil {
		return err
	}

	db := &database{path: s.Database}
	source := api{first: first, timeout: s.Timeout}

	h := host.New()
	h.Logger = logger
	h.Add("database", db)
	h.Add("sync", host.Every(s.Interval, func(ctx context.Context) error { return syncUsers(ctx, source, db) }))
	return errors.Join(h.Run(context.Background()), closeLog())
}

// syncUsers writes nothing unless it has read every page. Since it only adds,
// the next run makes up for one that fails.
func syncUsers(ctx context.Context, source api, db *database) error {
	log := host.Logger(ctx)
	log.Info("sync started")
	users, err := source.users(ctx)
	if err != nil {
		return err
	}
	log.Info("users found", "count", len(users))
	added, err := db.addMissing(ctx, users)
	if err != nil {
		return fmt.Errorf("store users: %w", err)
	}
	log.Info("sync finished", "added", added, "known", len(users)-added)
	return nil
}
