// Queuetrigger logs each message of the queue my-queue between a start and an end line.
//
// With AzureWebJobsStorage in the environment or in appsettings.json, that is an
// Azure Storage queue:
//
//	AzureWebJobsStorage=UseDevelopmentStorage=true go run ./examples/queuetrigger
//
// Without it, it is errand's own queue of that name, in errand.db:
//
//	go run ./examples/queuetrigger
//	errand enqueue my-queue '"Hello"'
//
// Settings also come from appsettings.json and QUEUETRIGGER_ variables; see --help.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/errand/errand"
	"github.com/errand/errand/host"
	"github.com/errand/errand/host/config"
	"github.com/errand/errand/store/sqlitestore"
	"github.com/errand/errand/trigger/azurequeue"
)

const queueName = "my-queue"

var logMessage = errand.Define[string](queueName, errand.Queue(queueName))

func processMessage(ctx context.Context, text string) error {
	log := errand.Logger(ctx)
	if message, fromAzure := azurequeue.Current(ctx); fromAzure {
		log = log.With("message", message.ID, "inserted", message.Inserted)
	}
	log.Info("processing started")
	log.Info("message received", "text", text)
	log.Info("processing finished")
	return nil
}

type settings struct {
	Database string              `help:"SQLite file of the jobs, created if missing"`
	Encoding azurequeue.Encoding `help:"how senders write Azure messages: base64 or plain"`
	Logging  config.Logging
}

func main() {
	switch err := run(context.Background(), os.Args[1:]); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Println(err)
	case err != nil:
		fmt.Fprintln(os.Stderr, "queuetrigger:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) (err error) {
	s := settings{Database: "errand.db", Encoding: azurequeue.Base64}
	// The file may have other settings, such as the connection.
	if _, err := config.Load(&s, config.Options{EnvPrefix: "QUEUETRIGGER_", Args: args, OnUnknownKey: func(error) {}}); err != nil {
		return err
	}
	logger, closeLog, err := s.Logging.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeLog()) }()
	store, err := sqlitestore.Open(ctx, s.Database)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	client := errand.NewClient(store)
	server := errand.NewServer(client, errand.ServerConfig{EchoJobLogs: true})
	logMessage.Handle(server, processMessage)

	h := host.New()
	h.Logger = logger
	h.Add("jobs", server)
	switch trigger, err := azurequeue.New(client, server, logMessage, azurequeue.Config{Queue: queueName, Encoding: s.Encoding}); {
	case errors.Is(err, azurequeue.ErrNoConnection):
		h.OnStarted(func(context.Context) {
			logger.Info(`AzureWebJobsStorage is not set; send a message with: errand enqueue my-queue '"Hello"'`)
		})
	case err != nil:
		return err
	default:
		h.Add("trigger", trigger)
	}
	return h.Run(ctx)
}
