package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/mail"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/host"
)

type site struct {
	jobs      *errand.Client
	calls     *host.WorkQueue
	analytics string
}

// A form is the body of any request.
type form struct {
	Email string `json:"email"`
	In    string `json:"in"`
	Spec  string `json:"spec"`
	Zone  string `json:"zone"`
	Page  string `json:"page"`
}

// A receipt says what will happen after the response.
type receipt struct {
	Job      errand.ID `json:"job,omitzero"`
	Schedule string    `json:"schedule,omitzero"`
}

func (s *site) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("POST /welcome", forReader(s.welcome))
	mux.Handle("POST /reminder", forReader(s.reminder))
	mux.Handle("POST /digest", forReader(s.digest))
	mux.Handle("POST /export", forReader(s.export))
	mux.Handle("POST /visit", endpoint(s.visit))
	return mux
}

// welcome fires and forgets. The key makes a second click harmless.
func (s *site) welcome(ctx context.Context, f form) (receipt, error) {
	id, err := s.jobs.Enqueue(ctx, sendMail.With(message{f.Email, "Welcome"}, errand.IdempotencyKey("welcome/"+f.Email)))
	return receipt{Job: id}, err
}

// reminder delays a job.
func (s *site) reminder(ctx context.Context, f form) (receipt, error) {
	delay, err := time.ParseDuration(f.In)
	if err != nil {
		return receipt{}, fmt.Errorf(`%w: "in" must be a duration such as 30s`, errand.ErrInvalid)
	}
	id, err := s.jobs.Enqueue(ctx, sendMail.With(message{f.Email, "Your reminder"}, errand.Delay(delay)))
	return receipt{Job: id}, err
}

// digest sets a recurring job, or changes the reader's earlier one.
func (s *site) digest(ctx context.Context, f form) (receipt, error) {
	name := "digest/" + f.Email
	return receipt{Schedule: name}, s.jobs.SetSchedule(ctx, errand.Schedule{
		Name: name, Spec: f.Spec, Zone: f.Zone, Request: sendMail.With(message{f.Email, "Your digest"}),
	})
}

// export continues one job with another. A batch stores both or neither.
func (s *site) export(ctx context.Context, f form) (receipt, error) {
	batch := errand.NewBatch("export")
	built := batch.Add(buildExport.With(reader{f.Email}))
	sent := batch.Add(sendExport.With(reader{f.Email}, errand.After(built)))
	_, err := s.jobs.EnqueueBatch(ctx, batch)
	return receipt{Job: sent}, err
}

// visit makes a remote call that the visitor should not wait for, and that is not
// worth storing: a crash may lose it, but an orderly stop does not.
func (s *site) visit(ctx context.Context, f form) (receipt, error) {
	if s.analytics == "" {
		return receipt{}, fmt.Errorf("%w: the site was started without --analytics", errand.ErrInvalid)
	}
	return receipt{}, s.calls.Enqueue(ctx, func(ctx context.Context) error { return s.reportVisit(ctx, f.Page) })
}

func (s *site) reportVisit(ctx context.Context, page string) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	body, err := json.Marshal(map[string]string{"page": page})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.analytics, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("analytics answered %s", response.Status)
	}
	return nil
}

// An endpoint takes a form and answers 202 with a receipt.
type endpoint func(context.Context, form) (receipt, error)

func forReader(next endpoint) endpoint {
	return func(ctx context.Context, f form) (receipt, error) {
		address, err := mail.ParseAddress(f.Email)
		if err != nil {
			return receipt{}, fmt.Errorf(`%w: "email": %w`, errand.ErrInvalid, err)
		}
		f.Email = address.Address
		return next(ctx, f)
	}
}

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var f form
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4<<10)).Decode(&f); err != nil {
		http.Error(w, "the body must be a JSON object of up to 4 KiB: "+err.Error(), http.StatusBadRequest)
		return
	}
	switch receipt, err := e(r.Context(), f); {
	case errors.Is(err, errand.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		host.Logger(r.Context()).Error("work was refused", "path", r.URL.Path, "error", err)
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusAccepted)
		_ = json.NewEncoder(w).Encode(receipt) // the work goes on without the caller
	}
}
