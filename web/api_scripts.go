package web

import (
	"context"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/script"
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

type scriptInput struct {
	Type script.Type `path:"type" enum:"triggered,continuous,command"`
	Name string      `path:"script" doc:"Its name, in any case."`
}

func (in scriptInput) ref() script.Ref { return script.Ref{Name: in.Name, Type: in.Type} }

// changeInput is for a change that may be held to the version that the caller saw.
type changeInput struct {
	Type    script.Type `path:"type" enum:"triggered,continuous,command"`
	Name    string      `path:"script" doc:"Its name, in any case."`
	Version string      `query:"if_version" doc:"Answer 409, with what happened, unless this digest is the current version's."`
}

func (in changeInput) ref() script.Ref { return script.Ref{Name: in.Name, Type: in.Type} }

// scriptsAsSeen returns the client that changes no script whose version has changed since the caller saw it.
func (h *Handler) scriptsAsSeen(ctx context.Context) *script.Client {
	scripts := h.scripts.ActingAs(callerOf(ctx).Name)
	if query := callerOf(ctx).url.Query(); query.Has("if_version") {
		return scripts.IfCurrent(query.Get("if_version"))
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
	if s.Overlap != "" {
		change.Overlap = new(errand.Overlap)
		if err := change.Overlap.UnmarshalText([]byte(s.Overlap)); err != nil {
			return change, badValue("overlap", s.Overlap, err)
		}
	}
	return change, nil
}

const scriptRoute = "/scripts/{type}/{script}"

func (h *Handler) addScriptAPI() {
	const tag = "Scripts"
	type Script = scriptInput // huma reads only exported fields
	type runInput struct {
		Script
		Body *runRequest
	}
	type historyInput struct {
		Script
		Limit int `query:"limit" default:"50" minimum:"1" maximum:"1000" doc:"The most runs to return."`
	}
	type logInput struct {
		Script
		From int64 `query:"from" doc:"The last page's next. If negative, that many bytes before the end."`
	}
	type Change = changeInput
	type rollbackInput struct {
		Change
		To string `query:"to" doc:"The digest of an earlier version, or its first six characters or more. The default is the previous version."`
	}
	type settingsInput struct {
		Change
		Body settingsChange
	}
	type scaleInput struct {
		Change
		To string `query:"to" required:"true" enum:"all,single"`
	}
	register(h, operation{id: "list-scripts", route: "GET /scripts", tag: tag, summary: "List scripts and commands"},
		func(ctx context.Context, _ *nothing) (*body[scriptList], error) {
			scripts, err := h.scripts.List(ctx)
			return answer(scriptList{jsonview.List(scripts, jsonview.NewScript)}, err)
		})
	register(h, operation{id: "get-script", route: "GET " + scriptRoute, tag: tag, summary: "Read a script, with its status per server"},
		func(ctx context.Context, in *scriptInput) (*body[jsonview.Script], error) {
			info, err := h.scripts.Get(ctx, in.ref())
			return answer(jsonview.NewScript(info), err)
		})
	register(h, operation{
		id: "deploy-script", route: "PUT " + scriptRoute, tag: tag, summary: "Add a script, or deploy a new version", upload: true,
		notes: "The body is a zip or one file, of up to 512 MiB, and replaces all the script's files. If it is refused, nothing changes.",
	}, h.deployScript)
	register(h, operation{
		id: "run-script", route: "POST " + scriptRoute + "/run", tag: tag, summary: "Run a triggered script or a command",
		notes: "The body is optional. If a run is under way, the new one waits its turn.",
	}, func(ctx context.Context, in *runInput) (*body[jobRef], error) {
		options := script.RunOptions{Trigger: callerOf(ctx).Name}
		if in.Body != nil {
			options.Arguments = in.Body.Arguments
		}
		id, err := h.scripts.Run(ctx, in.ref(), options)
		return answer(jobRef{id}, err)
	})
	h.addScriptAction(operation{
		id: "stop-script", route: "POST " + scriptRoute + "/stop", summary: "Stop a continuous script, or pause another's schedule",
		notes: "It stays stopped across deploys and restarts. To stop a run, cancel its job.",
	}, h.scripts.Stop)
	h.addScriptAction(operation{id: "start-script", route: "POST " + scriptRoute + "/start", summary: "Undo a stop"}, h.scripts.Start)
	register(h, operation{
		id: "scale-script", route: "POST " + scriptRoute + "/scale", tag: tag, summary: "Run a continuous script on all servers, or on one",
		notes: "It deploys the current version again with another is_singleton in its settings.job.",
	}, func(ctx context.Context, in *scaleInput) (*body[jsonview.Deployment], error) {
		return answerDeployment(h.scriptsAsSeen(ctx).ChangeSettings(ctx, in.ref(), script.SettingsChange{Singleton: new(in.To == scaleSingle)}))
	})
	register(h, operation{
		id: "change-script-settings", route: "PUT " + scriptRoute + "/settings", tag: tag, summary: "Change a script's schedule or scale",
		notes: "It deploys the current version again with these keys changed in its settings.job. Fields left out keep their values. A version from a watched folder is refused.",
	}, func(ctx context.Context, in *settingsInput) (*body[jsonview.Deployment], error) {
		change, err := in.Body.parse()
		if err != nil {
			return nil, err
		}
		return answerDeployment(h.scriptsAsSeen(ctx).ChangeSettings(ctx, in.ref(), change))
	})
	register(h, operation{id: "roll-back-script", route: "POST " + scriptRoute + "/rollback", tag: tag, summary: "Make an earlier version current"},
		func(ctx context.Context, in *rollbackInput) (*body[jsonview.Deployment], error) {
			now, err := h.scriptsAsSeen(ctx).RollbackTo(ctx, in.ref(), in.To)
			return answerDeployment(script.Deployment{Version: now, Changed: true}, err)
		})
	register(h, operation{id: "delete-script", route: "DELETE " + scriptRoute, tag: tag, summary: "Delete a script, with its history and logs"},
		func(ctx context.Context, in *changeInput) (*nothing, error) {
			return nil, h.scriptsAsSeen(ctx).Delete(ctx, in.ref())
		})
	register(h, operation{id: "list-script-runs", route: "GET " + scriptRoute + "/runs", tag: tag, summary: "List the latest runs, newest first"},
		func(ctx context.Context, in *historyInput) (*body[runList], error) {
			runs, err := h.scripts.History(ctx, in.ref(), in.Limit)
			return answer(runList{jsonview.List(runs, jsonview.NewRun)}, err)
		})
	register(h, operation{
		id: "get-script-log", route: "GET " + scriptRoute + "/log", tag: tag, summary: "Read or follow a script's log",
		notes: "That of a continuous script, or else of the latest run. To follow one run, read its job's log.",
	}, func(ctx context.Context, in *logInput) (*body[logPage], error) {
		log, err := h.scripts.Log(ctx, in.ref())
		if err != nil {
			return nil, err
		}
		return answer(readLogPage(ctx, log, in.From))
	})
}

func (h *Handler) addScriptAction(op operation, act func(context.Context, script.Ref) error) {
	op.tag = "Scripts"
	register(h, op, func(ctx context.Context, in *scriptInput) (*nothing, error) { return nil, act(ctx, in.ref()) })
}

const scaleSingle = "single"

// scheduleOwner returns the script whose settings decide a schedule, or nil.
func (h *Handler) scheduleOwner(ctx context.Context, name string) (*script.Info, error) {
	if h.scripts == nil {
		return nil, nil // the client then refuses to change a script's schedule
	}
	return h.scripts.ScheduleOwner(ctx, name)
}

// setScriptSchedule makes a change that was sent for a schedule to the settings of its script.
func (h *Handler) setScriptSchedule(ctx context.Context, owner *script.Info, sent scheduleChange) error {
	if sent.Start != nil || sent.End != nil || sent.Kind != "" && sent.Kind != owner.Kind() || sent.Args != nil && string(sent.Args) != "{}" {
		return invalid("the schedule of a script is in its settings.job, and has no kind, args, start or end of its own")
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
	return h.changeScriptSchedule(ctx, owner, change)
}

func (h *Handler) changeScriptSchedule(ctx context.Context, owner *script.Info, change script.SettingsChange) error {
	if query := callerOf(ctx).url.Query(); query.Has("if_version") {
		if err := owner.CheckSchedule(query.Get("if_version")); err != nil {
			return err
		}
	}
	_, err := h.scripts.ActingAs(callerOf(ctx).Name).IfCurrent(owner.Current.Digest).ChangeSettings(ctx, owner.Ref, change)
	return err
}
