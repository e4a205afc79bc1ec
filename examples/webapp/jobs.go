package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/errand/errand"
)

type message struct {
	To      string `json:"to"`
	Subject string `json:"subject"`
}

type reader struct {
	Email string `json:"email"`
}

// An export is the result of buildExport.
type export struct {
	Subjects []string `json:"subjects"`
}

var (
	sendMail    = errand.Define[message]("send-mail", errand.Queue("mail"), errand.Retries(5))
	buildExport = errand.Define[reader]("build-export")
	sendExport  = errand.Define[reader]("send-export", errand.Queue("mail"))
)

// JobOptions tags each message with its reader, by which an export finds it.
func (m message) JobOptions() []errand.Option { return []errand.Option{errand.Tags(m.To)} }

func handleJobs(server *errand.Server, client *errand.Client) {
	sendMail.Handle(server, deliver)
	sendExport.Handle(server, deliverExport)
	buildExport.Handle(server, func(ctx context.Context, r reader) error { return collectMail(ctx, client, r) })
}

// deliver is where a real site would call its mail service.
func deliver(ctx context.Context, m message) error {
	errand.Logger(ctx).Info("mail", "to", m.To, "subject", m.Subject)
	return nil
}

// collectMail lists the latest messages that a reader has been sent.
func collectMail(ctx context.Context, client *errand.Client, r reader) error {
	page, err := client.Find(ctx, errand.Filter{Tag: r.Email, States: []errand.State{errand.Succeeded}})
	if err != nil {
		return err
	}
	var e export
	for _, job := range slices.Backward(page.Jobs) {
		var m message
		if err := job.DecodeArgs(&m); err != nil {
			return errand.Permanent(err)
		}
		e.Subjects = append(e.Subjects, m.Subject)
		errand.SetProgress(ctx, int64(len(e.Subjects)), int64(len(page.Jobs)), "messages")
	}
	return errand.SetResult(ctx, e)
}

// deliverExport mails the result of the job that it waited for.
func deliverExport(ctx context.Context, r reader) error {
	parents, err := errand.Parents(ctx)
	if err != nil {
		return err
	}
	if len(parents) == 0 {
		return errand.Permanent(errors.New("the export has been deleted"))
	}
	var e export
	if err := parents[0].DecodeResult(&e); err != nil {
		return errand.Permanent(err)
	}
	return deliver(ctx, message{r.Email, fmt.Sprintf("Your mail so far: %q", e.Subjects)})
}
