package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/httpjob"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/script"
)

// webhookSettings are a request, and the defaults of the kind that makes it.
type webhookSettings struct {
	httpjob.Settings
	Queue               string
	Priority            int
	Tags                []string
	Retries             *int
	Backoff, MaxBackoff time.Duration
	Limit               int
	Rate                int
	Per                 time.Duration
}

// httpJobSettings are an entry of the config file's http-jobs.
type httpJobSettings struct {
	webhookSettings
	Schedule, Zone string
	Args           json.RawMessage
	Missed         errand.Missed
	Overlap        errand.Overlap
}

// declarations are the config file's jobs, checked.
type declarations struct {
	endpoints map[*errand.Kind[json.RawMessage]]*httpjob.Endpoint
	commands  []script.Command
	schedules []errand.Schedule
	triggers  []trigger
	alert     *errand.Kind[errand.Alert]
	alerting  *errand.Kind[json.RawMessage] // the same kind, if the file has an alert
}

// declarations returns every mistake in the file's jobs at once.
func (s *settings) declarations() (*declarations, error) {
	d := &declarations{endpoints: map[*errand.Kind[json.RawMessage]]*httpjob.Endpoint{}}
	var errs []error
	check := func(key string, err error) {
		if err != nil {
			errs = append(errs, usagef("%s: %s", key, lifecycle.Message(err)))
		}
	}

	// Programs that share a store each have an alert of their own to add and remove.
	alertName := "errand.alert"
	if s.Program != "" {
		alertName += "." + s.Program
	}
	var err error
	d.alert, err = errand.NewKind[errand.Alert](alertName)
	check("program", err)
	if s.Alert != nil {
		d.alerting, err = d.addWebhook(alertName, s.Alert)
		check("alert", err)
	}
	for _, name := range slices.Sorted(maps.Keys(s.HTTPJobs)) {
		if name == alertName {
			check("http-jobs."+name, errors.New("this name is the alert's"))
		}
		check("http-jobs."+name, d.addHTTPJob(name, s.HTTPJobs[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Commands)) {
		check("commands."+name, d.addCommand(name, s.Commands[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Triggers)) {
		check("triggers."+name, d.addTrigger(name, s))
	}
	if !s.Scripts && (s.Jobs != "" || len(s.Commands) > 0) {
		check("scripts", errors.New("jobs and commands need it to be true"))
	}
	if s.ScriptsStopWait < 0 {
		check("scripts-stop-wait", errors.New("it is negative"))
	}
	return d, errors.Join(errs...)
}

func (d *declarations) addWebhook(name string, s *webhookSettings) (*errand.Kind[json.RawMessage], error) {
	endpoint, err := httpjob.New(s.Settings)
	if err != nil {
		return nil, err
	}
	options := []errand.Option{errand.Priority(s.Priority), errand.Tags(s.Tags...)}
	if s.Queue != "" {
		options = append(options, errand.Queue(s.Queue))
	}
	if s.Retries != nil {
		options = append(options, errand.Retries(*s.Retries))
	}
	if s.Backoff != 0 || s.MaxBackoff != 0 {
		most := cmp.Or(s.MaxBackoff, max(s.Backoff, 2*time.Hour))
		options = append(options, errand.Backoff(cmp.Or(s.Backoff, min(3*time.Second, most)), most))
	}
	if s.Limit != 0 {
		options = append(options, errand.Limit(name, s.Limit))
	}
	if s.Rate != 0 || s.Per != 0 {
		options = append(options, errand.Rate(name, s.Rate, cmp.Or(s.Per, time.Second)))
	}
	kind, err := errand.NewKind[json.RawMessage](name, options...)
	if err == nil {
		d.endpoints[kind] = endpoint
	}
	return kind, err
}

func (d *declarations) addHTTPJob(name string, s httpJobSettings) error {
	kind, err := d.addWebhook(name, &s.webhookSettings)
	switch {
	case err != nil:
		return err
	case s.Schedule == "" && (s.Zone != "" || s.Args != nil || s.Missed != 0 || s.Overlap != 0):
		return errors.New("args, zone, missed and overlap belong to a schedule, and there is none")
	case s.Schedule == "":
		return nil
	}
	s.Zone = script.IANAName(s.Zone)
	d.schedules = append(d.schedules, errand.Schedule{
		Name: name, Spec: s.Schedule, Zone: s.Zone, Request: kind.With(s.Args),
		Missed: s.Missed, Overlap: s.Overlap,
	})
	_, err = lifecycle.ParseTiming(lifecycle.Timing{Spec: s.Schedule, Zone: s.Zone})
	return err
}

// setAlert brings the store in line with the file. The alert's defaults are
// published first, since a failure anywhere may raise one at once.
func (d *declarations) setAlert(ctx context.Context, client *errand.Client) error {
	if d.alerting == nil {
		return client.RemoveAlert(ctx, d.alert)
	}
	if err := d.alerting.Publish(ctx, client); err != nil {
		return err
	}
	return client.AddAlert(ctx, d.alert)
}
