package script_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/host"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store/memstore"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	ctx, stop := context.WithTimeout(context.Background(), time.Minute) // a script waits until a server can run it
	client := errand.NewClient(memstore.New())
	server := errand.NewServer(client, errand.ServerConfig{})
	runner, err := script.NewRunner(client, server, script.Config{Dir: dir})
	if err != nil {
		log.Panic(err)
	}
	h := host.New()
	h.Logger = slog.New(slog.DiscardHandler)
	h.Add("jobs", server)
	h.Add("scripts", runner)
	stopped := make(chan error)
	go func() { stopped <- h.Run(ctx) }()

	scripts := script.NewClient(client) // in this process or any other
	greet := script.Ref{Name: "greet", Type: script.Triggered}
	source := script.FromReader("run.sh", strings.NewReader(`echo "Hello, $1!"`))
	if runtime.GOOS == "windows" {
		source = script.FromReader("run.cmd", strings.NewReader(`@echo Hello, %~1!`))
	}
	if _, err := scripts.Deploy(ctx, greet, source); err != nil {
		log.Panic(err)
	}
	id, err := scripts.Run(ctx, greet, script.RunOptions{Arguments: `"Ada Lovelace"`})
	if err != nil {
		log.Panic(err)
	}
	if _, err := client.Wait(ctx, id); err != nil {
		log.Panic(err)
	}
	page, err := client.Log(ctx, id, 0)
	if err != nil {
		log.Panic(err)
	}
	for _, line := range page.Lines {
		if line.Level == script.LevelStdout {
			fmt.Println(line.Text)
		}
	}

	stop()
	if err := <-stopped; err != nil {
		log.Panic(err)
	}
	// Output: Hello, Ada Lovelace!
}

func Example_continuous() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	ctx, stop := context.WithTimeout(context.Background(), time.Minute) // a script waits until a server can run it
	client := errand.NewClient(memstore.New())
	server := errand.NewServer(client, errand.ServerConfig{})
	runner, err := script.NewRunner(client, server, script.Config{Dir: dir})
	if err != nil {
		log.Panic(err)
	}
	h := host.New()
	h.Logger = slog.New(slog.DiscardHandler)
	h.Add("jobs", server)
	h.Add("scripts", runner)
	stopped := make(chan error)
	go func() { stopped <- h.Run(ctx) }()

	scripts := script.NewClient(client)
	listener := script.Ref{Name: "listener", Type: script.Continuous}
	name, text := "run.sh", `echo listening; until [ -e "$WEBJOBS_SHUTDOWN_FILE" ]; do sleep 0.1; done`
	if runtime.GOOS == "windows" {
		name, text = "run.cmd", "@echo off\r\necho listening\r\n:wait\r\nif not exist \"%WEBJOBS_SHUTDOWN_FILE%\" goto wait\r\n"
	}
	if _, err := scripts.Deploy(ctx, listener, script.FromReader(name, strings.NewReader(text))); err != nil {
		log.Panic(err)
	}
	output, err := scripts.Log(ctx, listener)
	if err != nil {
		log.Panic(err)
	}
	err = output.Follow(ctx, 0, func(line script.LogLine) error {
		if line.Level == script.LevelStdout {
			fmt.Println(line.Text)
			stop()
		}
		return nil
	})
	fmt.Println(errors.Is(err, context.Canceled), <-stopped)
	// Output:
	// listening
	// true <nil>
}

func ExampleCommand() {
	ctx := context.Background()
	client := errand.NewClient(memstore.New())
	config := script.Config{Commands: []script.Command{{Name: "vacuum", Run: "psql -c VACUUM", Schedule: "0 3 * * *"}}}

	schedules, err := config.Schedules()
	if err != nil {
		log.Panic(err)
	}
	server := errand.NewServer(client, errand.ServerConfig{Schedules: schedules})
	if _, err := script.NewRunner(client, server, config); err != nil {
		log.Panic(err)
	}
	if err := server.Drain(ctx); err != nil {
		log.Panic(err)
	}
	info, err := client.Schedule(ctx, "command:vacuum")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(info.Next[0].Format("15:04 MST"))
	// Output: 03:00 UTC
}

func ExampleClient_Rollback() {
	ctx := context.Background()
	scripts := script.NewClient(errand.NewClient(memstore.New()))
	report := script.Ref{Name: "report", Type: script.Triggered}

	if _, err := scripts.Deploy(ctx, report, script.FromReader("run.sh", strings.NewReader("echo 1"))); err != nil {
		log.Panic(err)
	}
	if _, err := scripts.Deploy(ctx, report, script.FromReader("run.py", strings.NewReader("print(2)"))); err != nil {
		log.Panic(err)
	}
	current, err := scripts.Rollback(ctx, report)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(current.Entry)
	// Output: run.sh
}

func ExampleClient_SetSettings() {
	ctx := context.Background()
	scripts := script.NewClient(errand.NewClient(memstore.New()))
	report := script.Ref{Name: "report", Type: script.Triggered}

	if _, err := scripts.Deploy(ctx, report, script.FromReader("run.sh", strings.NewReader("echo 1"))); err != nil {
		log.Panic(err)
	}
	if _, err := scripts.SetSettings(ctx, report, []byte(`{"schedule": "0 30 2 * * Sun"}`)); err != nil {
		log.Panic(err)
	}
	info, err := scripts.Get(ctx, report)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(info.Schedule.Next[0].Format("Monday 15:04"))
	// Output: Sunday 02:30
}
