package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/script"
	"github.com/errand/errand/web/internal/problem"
)

func answerDeployment(d script.Deployment, err error) (*body[jsonview.Deployment], error) {
	return answer(jsonview.NewDeployment(d), err)
}

type scriptList struct {
	Scripts []jsonview.Script `json:"scripts"`
}

type runList struct {
	Runs []jsonview.Run `json:"runs"`
}

type runRequest struct {
	Arguments string `json:"arguments,omitempty" doc:"Split at white space, with double quotes to group. No shell sees it."`
}

// ScriptInput names a script in a path.
type ScriptInput struct {
	Type script.Type `path:"type" enum:"triggered,continuous,command"`
	Name string      `path:"script" doc:"Its name, in any case."`
}

func (in ScriptInput) ref() script.Ref { return script.Ref{Name: in.Name, Type: in.Type} }

// ChangeInput names a script to change, and perhaps the version that the caller saw.
type ChangeInput struct {
	ScriptInput
	Version string `query:"if_version" doc:"Answer 409, with what happened, unless this digest is the current version's."`
}

// scriptsAsSeen is acting for scripts.
func (a *API) scriptsAsSeen(ctx context.Context) *script.Client {
	scripts := a.scripts.ActingAs(callerOf(ctx).Name)
	if version, given := seenVersion(ctx); given {
		return scripts.IfCurrent(version)
	}
	return scripts
}

type settingsChange struct {
	Schedule *string       `json:"schedule,omitempty" doc:"As in settings.job. Empty removes it."`
	Zone     *string       `json:"zone,omitempty" doc:"An IANA or Windows zone. Empty means the site's."`
	Overlap  string        `json:"overlap,omitempty" enum:"skip,queue,replace,allow"`
	Missed   *missedPolicy `json:"missed,omitempty"`
	Single   *bool         `json:"is_singleton,omitempty"`
}

func (s settingsChange) parse() (script.SettingsChange, error) {
	change := script.SettingsChange{Schedule: s.Schedule, Zone: s.Zone, Missed: (*errand.Missed)(s.Missed), Singleton: s.Single}
	err := problem.Parse(&change.Overlap, "overlap", s.Overlap, func(text string) (*errand.Overlap, error) {
		overlap := new(errand.Overlap)
		return overlap, overlap.UnmarshalText([]byte(text))
	})
	return change, err
}

func (a *API) addScriptAPI() {
	const tag = "Scripts"
	type runInput struct {
		ScriptInput
		Body *runRequest
	}
	type historyInput struct {
		ScriptInput
		Limit int `query:"limit" default:"50" minimum:"1" maximum:"1000" doc:"The most runs to return."`
	}
	type logInput struct {
		ScriptInput
		From int64 `query:"from" doc:"The last page's next. If negative, that many bytes before the end."`
	}
	type rollbackInput struct {
		ChangeInput
		To string `query:"to" doc:"The digest of an earlier version, or its first six characters or more. The default is the previous version."`
	}
	type settingsInput struct {
		ChangeInput
		Body settingsChange
	}
	type scaleInput struct {
		ChangeInput
		To string `query:"to" required:"true" enum:"all,single"`
	}
	register(a, operation{id: "list-scripts", route: "GET /scripts", tag: tag, summary: "List scripts and commands"},
		func(ctx context.Context, _ *nothing) (*body[scriptList], error) {
			scripts, err := a.scripts.List(ctx)
			return answer(scriptList{jsonview.List(scripts, jsonview.NewScript)}, err)
		})
	register(a, operation{id: "get-script", route: "GET " + ScriptRoute, tag: tag, summary: "Read a script, with its status per server"},
		func(ctx context.Context, in *ScriptInput) (*body[jsonview.Script], error) {
			info, err := a.scripts.Get(ctx, in.ref())
			return answer(jsonview.NewScript(info), err)
		})
	register(a, operation{
		id: "deploy-script", route: "PUT " + ScriptRoute, tag: tag, summary: "Add a script, or deploy a new version", upload: true,
		notes: "The body is a zip or one file, of up to 512 MiB, and replaces all the script's files. If it is refused, nothing changes.",
	}, a.deployScript)
	register(a, operation{
		id: "run-script", route: "POST " + ScriptRoute + "/run", tag: tag, summary: "Run a triggered script or a command",
		notes: "The body is optional. If a run is under way, the new one waits for its end.",
	}, func(ctx context.Context, in *runInput) (*body[jobRef], error) {
		options := script.RunOptions{Trigger: callerOf(ctx).Name}
		if in.Body != nil {
			options.Arguments = in.Body.Arguments
		}
		id, err := a.scripts.Run(ctx, in.ref(), options)
		return answer(jobRef{id}, err)
	})
	a.addScriptAction(operation{
		id: "stop-script", route: "POST " + ScriptRoute + "/stop", summary: "Stop a continuous script, or pause another's schedule",
		notes: "It stays stopped across deploys and restarts. To stop a run, cancel its job.",
	}, a.scripts.Stop)
	a.addScriptAction(operation{id: "start-script", route: "POST " + ScriptRoute + "/start", summary: "Undo a stop"}, a.scripts.Start)
	register(a, operation{
		id: "scale-script", route: "POST " + ScriptRoute + "/scale", tag: tag, summary: "Run a continuous script on all servers, or on one",
		notes: "It deploys the current version again with another is_singleton in its settings.job.",
	}, func(ctx context.Context, in *scaleInput) (*body[jsonview.Deployment], error) {
		return answerDeployment(a.scriptsAsSeen(ctx).ChangeSettings(ctx, in.ref(), script.SettingsChange{Singleton: new(in.To == scaleSingle)}))
	})
	register(a, operation{
		id: "change-script-settings", route: "PUT " + ScriptRoute + "/settings", tag: tag, summary: "Change a script's schedule or scale",
		notes: "It deploys the current version again with these keys changed in its settings.job. Fields left out keep their values. A version from a watched folder is refused.",
	}, func(ctx context.Context, in *settingsInput) (*body[jsonview.Deployment], error) {
		change, err := in.Body.parse()
		if err != nil {
			return nil, err
		}
		return answerDeployment(a.scriptsAsSeen(ctx).ChangeSettings(ctx, in.ref(), change))
	})
	register(a, operation{id: "roll-back-script", route: "POST " + ScriptRoute + "/rollback", tag: tag, summary: "Make an earlier version current"},
		func(ctx context.Context, in *rollbackInput) (*body[jsonview.Deployment], error) {
			now, err := a.scriptsAsSeen(ctx).RollbackTo(ctx, in.ref(), in.To)
			return answerDeployment(script.Deployment{Version: now, Changed: true}, err)
		})
	register(a, operation{id: "delete-script", route: "DELETE " + ScriptRoute, tag: tag, summary: "Delete a script, with its history and logs"},
		func(ctx context.Context, in *ChangeInput) (*nothing, error) {
			return nil, a.scriptsAsSeen(ctx).Delete(ctx, in.ref())
		})
	register(a, operation{id: "list-script-runs", route: "GET " + ScriptRoute + "/runs", tag: tag, summary: "List the latest runs, newest first"},
		func(ctx context.Context, in *historyInput) (*body[runList], error) {
			runs, err := a.scripts.History(ctx, in.ref(), in.Limit)
			return answer(runList{jsonview.List(runs, jsonview.NewRun)}, err)
		})
	register(a, operation{
		id: "get-script-log", route: "GET " + ScriptRoute + "/log", tag: tag, summary: "Read or follow a script's log",
		notes: "That of a continuous script, or else of the latest run. To follow one run, read its job's log.",
	}, func(ctx context.Context, in *logInput) (*body[logPage], error) {
		log, err := a.scripts.Log(ctx, in.ref())
		if err != nil {
			return nil, err
		}
		return answer(readLogPage(ctx, log, in.From))
	})
}

func (a *API) addScriptAction(op operation, act func(context.Context, script.Ref) error) {
	op.tag = "Scripts"
	register(a, op, func(ctx context.Context, in *ScriptInput) (*nothing, error) { return nil, act(ctx, in.ref()) })
}

const scaleSingle = "single"

// scheduleOwner returns the script whose settings decide a schedule, or nil.
func (a *API) scheduleOwner(ctx context.Context, name string) (*script.Info, error) {
	if a.scripts == nil {
		return nil, nil // The client then refuses to change a script's schedule.
	}
	return a.scripts.ScheduleOwner(ctx, name)
}

// setScriptSchedule applies a change of a schedule to the settings of the script that owns it.
func (a *API) setScriptSchedule(ctx context.Context, owner *script.Info, sent scheduleChange) error {
	if sent.Start != nil || sent.End != nil || sent.Kind != "" && sent.Kind != owner.Kind() || sent.Args != nil && string(sent.Args) != "{}" {
		return problem.Invalid("the schedule of a script is in its settings.job, and has no kind, args, start or end of its own")
	}
	settings := settingsChange{Overlap: sent.Overlap, Missed: sent.Missed}
	if sent.Zone != "" {
		settings.Zone = &sent.Zone
	}
	if sent.Spec != "" || owner.Schedule == nil {
		text, err := script.ScheduleSetting(sent.Spec)
		if err != nil {
			return err
		}
		settings.Schedule = &text
	}
	change, err := settings.parse()
	if err != nil {
		return err
	}
	return a.changeScriptSchedule(ctx, owner, change)
}

func (a *API) changeScriptSchedule(ctx context.Context, owner *script.Info, change script.SettingsChange) error {
	if version, given := seenVersion(ctx); given {
		if err := owner.CheckSchedule(version); err != nil {
			return err
		}
	}
	_, err := a.scripts.ActingAs(callerOf(ctx).Name).IfCurrent(owner.Current.Digest).ChangeSettings(ctx, owner.Ref, change)
	return err
}

type uploadInput struct {
	Type         script.Type `path:"type" enum:"triggered,continuous"`
	Name         string      `path:"script" doc:"Up to 100 bytes of letters, digits, spaces and -_.,+@()."`
	File         string      `query:"file" required:"true" doc:"The file's name, such as run.py. One that ends in .zip is unpacked."`
	Scale        string      `query:"scale" enum:"all,single" doc:"For one continuous file: on all servers, the default, or on one."`
	Schedule     string      `query:"schedule" doc:"For one triggered file: its schedule, as in settings.job. The current zone and policies stay with it."`
	Zone         string      `query:"zone" doc:"For one file: its IANA or Windows zone."`
	KeepSettings bool        `query:"keep_settings" doc:"Files with no settings.job get the current one, with the changes above."`
	Version      string      `query:"if_version" doc:"Answer 409, with what happened, unless this digest is the current version's."`

	content io.Reader
	size    int64 // It is 0 if the request does not say.
	form    bool
}

// Resolve takes the body as a stream, where huma would read it into memory.
func (in *uploadInput) Resolve(ctx huma.Context) []error {
	in.content = uploadReader{ctx.BodyReader()}
	in.size, _ = strconv.ParseInt(ctx.Header("Content-Length"), 10, 64)
	in.form = strings.HasPrefix(strings.ToLower(ctx.Header("Content-Type")), "multipart/")
	return nil
}

// uploadReader keeps a sender's failure from being taken for the store's.
type uploadReader struct{ io.Reader }

func (r uploadReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = problem.New(http.StatusBadRequest, "the upload was cut short: "+err.Error())
	}
	return n, err
}

func (a *API) deployScript(ctx context.Context, in *uploadInput) (*body[jsonview.Deployment], error) {
	options, query := script.DeployOptions{KeepSettings: in.KeepSettings}, callerOf(ctx).url.Query()
	if in.Scale != "" {
		options.Change.Singleton = new(in.Scale == scaleSingle)
	}
	// With keep_settings, an empty value removes the setting.
	if in.Schedule != "" || in.KeepSettings && query.Has("schedule") {
		options.Change.Schedule = &in.Schedule
	}
	if in.Zone != "" || in.KeepSettings && query.Has("zone") {
		options.Change.Zone = &in.Zone
	}
	switch {
	case in.form:
		return nil, problem.New(http.StatusUnsupportedMediaType, "the body is a multipart form; send the file's own bytes, as curl -T FILE does")
	case in.size > script.MaxBundleBytes:
		return nil, problem.New(http.StatusRequestEntityTooLarge, fmt.Sprintf("the file is over the limit of %d MiB", script.MaxBundleBytes>>20))
	case in.Scale+in.Schedule+in.Zone != "" && strings.EqualFold(path.Ext(in.File), ".zip"):
		return nil, problem.Invalid("a zip's scale, schedule and zone are is_singleton, schedule and zone in its own settings.job")
	}
	ref := script.Ref{Name: in.Name, Type: in.Type}
	return answerDeployment(a.scriptsAsSeen(ctx).DeployWith(ctx, ref, script.FromReader(in.File, in.content), options))
}
