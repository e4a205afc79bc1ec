package config_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/errand/errand/host"
	"github.com/errand/errand/host/config"
)

func ExampleLoad() {
	settings := struct {
		Feed     string
		Interval time.Duration
		Workers  int
		Headers  map[string]string
		Logging  config.Logging
	}{Interval: time.Minute, Workers: 4}

	_, err := config.Load(&settings, config.Options{
		File:      "testdata/appsettings.json",
		EnvPrefix: "FEEDS_",
		Args:      []string{"--workers=8"}, // os.Args[1:]
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(settings.Feed, settings.Interval, settings.Workers, settings.Headers)
	// Output: http://localhost:3000/feed 30s 8 map[X-Api-Key:demo]
}

func ExampleLoad_mistakes() {
	var settings struct {
		Interval time.Duration
		Workers  int
	}
	_, err := config.Load(&settings, config.Options{EnvPrefix: "FEEDS_", Args: []string{"--interval=30", "--wrokers=8"}})
	fmt.Println(err)
	// Output:
	// flag --interval: interval: cannot use "30": want a duration such as 30s, 1h30m, 7d or 00:00:30
	// flag --wrokers: wrokers: unknown key; the keys here are interval, workers
}

func ExampleLogging_Open() {
	var settings struct{ Logging config.Logging }
	args := []string{"--logging.log-level=warn", "--logging.log-level.sync=debug"}
	if _, err := config.Load(&settings, config.Options{EnvPrefix: "FEEDS_", Args: args}); err != nil {
		log.Fatal(err)
	}
	logger, closeLog, err := settings.Logging.Open()
	if err != nil {
		log.Fatal(err)
	}

	// As a host's Logger, it gives each service the level under its name.
	for _, service := range []string{"sync", "web"} {
		fmt.Println(service, logger.With(host.ServiceKey, service).Enabled(context.Background(), slog.LevelDebug))
	}
	fmt.Println(closeLog())
	// Output:
	// sync true
	// web false
	// <nil>
}
