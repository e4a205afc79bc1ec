package web

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/errand/errand/internal/jsonview"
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
	type scaleInput struct {
		Script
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
		return answerDeployment(h.scaleScript(ctx, in.ref(), in.To == scaleSingle))
	})
	register(h, operation{id: "roll-back-script", route: "POST " + scriptRoute + "/rollback", tag: tag, summary: "Swap the current and previous versions"},
		func(ctx context.Context, in *scriptInput) (*body[jsonview.Deployment], error) {
			now, err := h.scripts.Rollback(ctx, in.ref())
			return answerDeployment(script.Deployment{Version: now, Changed: true}, err)
		})
	h.addScriptAction(operation{id: "delete-script", route: "DELETE " + scriptRoute, summary: "Delete a script, with its history and logs"}, h.scripts.Delete)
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

var errNoScale = invalid("only a continuous script has a scale; any other has one run at a time")

func (h *Handler) scaleScript(ctx context.Context, ref script.Ref, single bool) (d script.Deployment, err error) {
	info, err := h.scripts.Get(ctx, ref)
	switch {
	case err != nil:
		return d, err
	case info.Type != script.Continuous:
		return d, errNoScale
	case info.Current == nil:
		return d, invalid("the script has no deployed version")
	case info.Current.Settings.Singleton == single:
		return script.Deployment{Version: *info.Current}, nil
	}
	settings := map[string]json.RawMessage{}
	_ = json.Unmarshal(info.Current.Settings.JSON, &settings) // it is an object, or absent
	settings["is_singleton"] = strconv.AppendBool(nil, single)
	text, _ := json.Marshal(settings) // its members are JSON already
	return h.scripts.SetSettings(ctx, ref, text)
}
