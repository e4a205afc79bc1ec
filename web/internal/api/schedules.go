package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/script"
	"github.com/errand/errand/web/internal/lookup"
	"github.com/errand/errand/web/internal/problem"
)

// NameInput has a second way to give a name, since proxies and browsers rewrite
// paths that hold a slash or are only dots.
type NameInput struct {
	InPath  string `path:"name" doc:"The name, or - if it is in the query."`
	InQuery string `query:"name" doc:"The name, if the path has - in its place."`
}

type nameChange struct {
	NameInput
	IfVersion
}

func (n NameInput) name() string {
	if n.InPath == "-" {
		return n.InQuery
	}
	return n.InPath
}

type scheduleChange struct {
	Spec    string          `json:"spec,omitempty" doc:"Cron text, or an interval such as @every 90s."`
	Zone    string          `json:"zone,omitempty" doc:"An IANA or Windows zone. The default is UTC."`
	Kind    string          `json:"kind,omitempty" doc:"A published kind. Another than before resets the job's options to its defaults."`
	Args    json.RawMessage `json:"args,omitempty"`
	Start   *time.Time      `json:"start,omitempty"`
	End     *time.Time      `json:"end,omitempty"`
	Missed  *missedPolicy   `json:"missed,omitempty"`
	Overlap string          `json:"overlap,omitempty" enum:"skip,queue,replace,allow"`
}

// A missedPolicy is an [errand.Missed] as a word, or as the number that answers have.
type missedPolicy errand.Missed

func (missedPolicy) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{
		Description: "once or 0 runs the latest missed tick, skip or -1 none, and n the latest n.",
		OneOf:       []*huma.Schema{{Type: huma.TypeInteger}, {Type: huma.TypeString}},
	}
}

func (m *missedPolicy) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*int)(m)) == nil {
		return nil
	}
	if err := (*errand.Missed)(m).UnmarshalText(bytes.Trim(data, `"`)); err != nil {
		return fmt.Errorf("missed: %w", err)
	}
	return nil
}

func (a *API) addScheduleAPI() {
	const tag = "Schedules"
	type setScheduleInput struct {
		NameInput
		IfVersion
		Body scheduleChange
	}
	register(a, operation{id: "list-schedules", route: "GET /schedules", tag: tag, summary: "List and search schedules, by name"}, a.listSchedules)
	register(a, operation{id: "get-schedule", route: "GET /schedules/{name}", tag: tag, summary: "Read a schedule"},
		func(ctx context.Context, in *NameInput) (*body[jsonview.Schedule], error) {
			return a.getSchedule(ctx, in.name())
		})
	register(a, operation{
		id: "set-schedule", route: "PUT /schedules/{name}", tag: tag, summary: "Create or change a schedule",
		notes: "A new one needs spec and kind. Fields left out keep their values. One that a program declares is refused. A script's is changed in its settings.job.",
	}, func(ctx context.Context, in *setScheduleInput) (*body[jsonview.Schedule], error) {
		return a.setSchedule(ctx, in.name(), in.Body)
	})
	register(a, operation{id: "trigger-schedule", route: "POST /schedules/{name}/trigger", tag: tag, summary: "Run a schedule's job now"},
		func(ctx context.Context, in *nameChange) (*body[jobRef], error) {
			id, err := a.acting(ctx).Trigger(ctx, in.name())
			return answer(jobRef{id}, err)
		})
	a.addNamedAction(operation{id: "pause-schedule", route: "POST /schedules/{name}/pause", tag: tag, summary: "Pause a schedule"}, (*errand.Client).PauseSchedule)
	a.addNamedAction(operation{id: "resume-schedule", route: "POST /schedules/{name}/resume", tag: tag, summary: "Resume a schedule"}, (*errand.Client).ResumeSchedule)
	a.addNamedAction(operation{
		id: "delete-schedule", route: "DELETE /schedules/{name}", tag: tag, summary: "Delete a schedule",
		notes: "Its runs stay. One that a program declares is refused.",
	}, func(client *errand.Client, ctx context.Context, name string) error {
		if _, err := a.undeclared(ctx, name); err != nil {
			return err
		}
		if owner, err := a.scheduleOwner(ctx, name); err != nil {
			return err
		} else if owner != nil {
			return a.changeScriptSchedule(ctx, owner, script.SettingsChange{Schedule: new("")})
		}
		return client.DeleteSchedule(ctx, name)
	})
}

func (a *API) addNamedAction(op operation, act func(*errand.Client, context.Context, string) error) {
	register(a, op, func(ctx context.Context, in *nameChange) (*nothing, error) {
		return nil, act(a.acting(ctx), ctx, in.name())
	})
}

func (a *API) getSchedule(ctx context.Context, name string) (*body[jsonview.Schedule], error) {
	s, err := a.client.Schedule(ctx, name)
	return answer(jsonview.NewSchedule(s), err)
}

// undeclared reads a schedule, and refuses it if a program declares it and would undo a change.
func (a *API) undeclared(ctx context.Context, name string) (errand.ScheduleInfo, error) {
	s, err := a.client.Schedule(ctx, name)
	if len(s.Programs) > 0 {
		return s, problem.New(http.StatusConflict,
			fmt.Sprintf("the schedule %q is declared by %s; change it there, or pause it", name, strings.Join(s.Programs, " and ")))
	}
	return s, err
}

func (a *API) setSchedule(ctx context.Context, name string, change scheduleChange) (*body[jsonview.Schedule], error) {
	if owner, err := a.scheduleOwner(ctx, name); err != nil {
		return nil, err
	} else if owner != nil {
		if err := a.setScriptSchedule(ctx, owner, change); err != nil {
			return nil, err
		}
		return a.getSchedule(ctx, name)
	}
	old, err := a.undeclared(ctx, name)
	if err != nil && !errors.Is(err, errand.ErrNotFound) {
		return nil, err
	}
	s := old.Schedule
	s.Name, s.Spec, s.Zone = name, cmp.Or(change.Spec, s.Spec), cmp.Or(change.Zone, s.Zone)
	s.Start, s.End = *cmp.Or(change.Start, &s.Start), *cmp.Or(change.End, &s.End)
	policies, err := settingsChange{Overlap: change.Overlap, Missed: change.Missed}.parse()
	if err != nil {
		return nil, err
	}
	s.Missed, s.Overlap = *cmp.Or(policies.Missed, &s.Missed), *cmp.Or(policies.Overlap, &s.Overlap)
	if s.Request, err = a.changedRequest(ctx, &old, change); err != nil {
		return nil, err
	}
	if err := a.acting(ctx).SetSchedule(ctx, s); err != nil {
		return nil, err
	}
	return a.getSchedule(ctx, s.Name)
}

func (a *API) changedRequest(ctx context.Context, old *errand.ScheduleInfo, change scheduleChange) (errand.Request, error) {
	kind, hasSecrets := old.Request.Kind(), !bytes.Equal(old.MaskedArgs(), old.Request.Args())
	switch {
	case hasSecrets && bytes.Contains(change.Args, []byte(`"********"`)):
		return errand.Request{}, problem.Invalid("args holds the mask of a secret; give the secret again, or leave args out to keep them")
	case kind == "" || cmp.Or(change.Kind, kind) != kind:
		// The old arguments stay behind, since the new kind would not mask them.
		return a.client.RequestByName(ctx, change.Kind, change.Args)
	case change.Args != nil:
		return old.Request.WithArgs(change.Args), nil
	}
	return old.Request, nil
}

type scheduleList struct {
	Schedules []jsonview.Schedule `json:"schedules"`
	Cursor    string              `json:"cursor,omitempty" doc:"Present while there may be more, also on a short or empty page."`
}

type scheduleSearch struct {
	Text     string `query:"q" maxLength:"200" doc:"Text in the name, in any case."`
	Skipping bool   `query:"skipping" doc:"Only those that have skipped three ticks in a row."`
	Limit    int    `query:"limit" minimum:"1" maximum:"1000" doc:"The most to return. Without it, the answer has all that match."`
	Cursor   string `query:"cursor" doc:"From the last page."`
}

func (a *API) listSchedules(ctx context.Context, in *scheduleSearch) (*body[scheduleList], error) {
	found, err := lookup.Schedules(ctx, a.client, errand.ScheduleFilter{Text: in.Text, Skipping: in.Skipping, Limit: in.Limit, Cursor: in.Cursor})
	return answer(scheduleList{jsonview.List(found.Schedules, jsonview.NewSchedule), found.Cursor}, err)
}
