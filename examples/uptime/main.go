// Uptime checks URLs every 5 seconds and writes whether each is up or down to
// the console and to a rotating file.
//
//	go run ./examples/uptime --urls http://localhost:8080/,http://localhost:9090/
//
// Settings also come from appsettings.yaml and UPTIME_ variables; see --help.
// In a file, a URL can have a time-out of its own:
//
//	checks:
//	  - url: http://localhost:8080/report
//	    timeout: 30s
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/errand/errand/host"
	"github.com/errand/errand/host/config"
)

type settings struct {
	URLs     []string      `help:"addresses to check"`
	Checks   []target      `help:"addresses to check, each with a url and a timeout"`
	Interval time.Duration `help:"time between checks of one address"`
	Timeout  time.Duration `help:"how long an address with no timeout of its own may take"`
	Logging  config.Logging
}

type target struct {
	URL     string
	Timeout time.Duration
}

func main() {
	switch err := run(os.Args[1:]); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Println(err)
	case err != nil:
		fmt.Fprintln(os.Stderr, "uptime:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	s := settings{
		Interval: 5 * time.Second,
		Timeout:  4 * time.Second,
		Logging:  config.Logging{File: config.LogFile{Path: "uptime.log"}},
	}
	if _, err := config.Load(&s, config.Options{EnvPrefix: "UPTIME_", Args: args}); err != nil {
		return err
	}
	for _, address := range s.URLs {
		s.Checks = append(s.Checks, target{URL: address})
	}
	switch {
	case len(s.Checks) == 0:
		return errors.New("nothing to check: give --urls, or see --help")
	case s.Interval <= 0:
		return errors.New("interval must be positive")
	}

	// A service for each URL means that none waits for another.
	h := host.New()
	for i, t := range s.Checks {
		c, err := newCheck(t.URL, cmp.Or(t.Timeout, s.Timeout))
		if err != nil {
			return fmt.Errorf("check %d: %w", i+1, err)
		}
		h.Add(fmt.Sprintf("check/%d", i+1), host.Every(s.Interval, c.run))
	}

	logger, closeLog, err := s.Logging.Open()
	if err != nil {
		return err
	}
	h.Logger = logger
	return errors.Join(h.Run(context.Background()), closeLog())
}
