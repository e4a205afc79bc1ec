package web

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

type scriptJSON struct {
	Name     string             `json:"name"`
	Type     script.Type        `json:"type" enum:"triggered,continuous,command"`
	Status   script.Status      `json:"status" doc:"That of the server that is furthest along."`
	Runnable bool               `json:"runnable" doc:"A live server can run it."`
	Stopped  bool               `json:"stopped" doc:"Someone stopped it, or paused its schedule."`
	Problems []string           `json:"problems,omitempty"`
	Servers  []scriptServerJSON `json:"servers"`
	Current  *versionJSON       `json:"current,omitempty"`
	Previous *versionJSON       `json:"previous,omitempty" doc:"What a rollback makes current."`
	Command  string             `json:"command,omitempty" doc:"The line of a command."`
	Schedule *scheduleJSON      `json:"schedule,omitempty"`
	LastRun  *runJSON           `json:"last_run,omitempty"`
}

type scriptServerJSON struct {
	Server   string        `json:"server"`
	Status   script.Status `json:"status" enum:"Unable,Ready,Initializing,Starting,Running,PendingRestart,InactiveInstance,Stopping,Stopped"`
	Since    time.Time     `json:"since,omitzero"`
	Problem  string        `json:"problem,omitempty" doc:"Why this server cannot run it."`
	Warning  string        `json:"warning,omitempty"`
	Digest   string        `json:"digest,omitempty" doc:"Of the version that this server has taken up."`
	Restarts int           `json:"restarts,omitempty"`
	LastExit string        `json:"last_exit,omitempty"`
}

// versionJSON has no env, which may hold secrets.
type versionJSON struct {
	Digest   string    `json:"digest"`
	Deployed time.Time `json:"deployed"`
	Folder   string    `json:"folder,omitempty" doc:"The watched folder that it came from."`
	Entry    string    `json:"entry" doc:"The file that is run."`
	Schedule string    `json:"schedule,omitempty" doc:"As written in settings.job."`
	Single   bool      `json:"is_singleton,omitempty" doc:"A continuous script runs on one server."`
	Host     string    `json:"host,omitempty" doc:"The only server that may run it."`
	Warnings []string  `json:"warnings,omitempty"`
}

type runJSON struct {
	ID      errand.ID    `json:"id" doc:"Its job, which has the log."`
	State   errand.State `json:"state"`
	Trigger string       `json:"trigger,omitempty"`
	Created time.Time    `json:"created"`
	Start   time.Time    `json:"start,omitzero"`
	End     time.Time    `json:"end,omitzero"`
	Server  string       `json:"server,omitempty" doc:"Where it ran, once it has ended."`
	Error   string       `json:"error,omitempty"`
	Exit    *script.Exit `json:"exit,omitempty"`
}

type deploymentJSON struct {
	Current versionJSON `json:"current"`
	Changed bool        `json:"changed" doc:"False if this content was already current."`
}

func newScriptJSON(s script.Info) scriptJSON {
	return scriptJSON{
		Name: s.Name, Type: s.Type, Status: s.Status, Runnable: s.Runnable, Stopped: s.Stopped, Problems: s.Problems, Command: s.Command,
		Servers: convert(s.Servers, func(s script.ServerStatus) scriptServerJSON { return scriptServerJSON(s) }),
		Current: convertOptional(s.Current, newVersionJSON), Previous: convertOptional(s.Previous, newVersionJSON),
		Schedule: convertOptional(s.Schedule, newScheduleJSON), LastRun: convertOptional(s.LastRun, newRunJSON),
	}
}

func newVersionJSON(v script.Version) versionJSON {
	return versionJSON{v.Digest, v.Deployed, v.Folder, v.Entry, v.Settings.Schedule, v.Settings.Singleton, v.Settings.Host, v.Warnings}
}

func newRunJSON(r script.Run) runJSON {
	return runJSON{r.ID, r.State, r.Trigger, r.Created, r.Start, r.End, r.Server, errorOf(r.Job), r.Exit}
}

func answerDeployment(d script.Deployment, err error) (*body[deploymentJSON], error) {
	return answer(deploymentJSON{newVersionJSON(d.Version), d.Changed}, err)
}

type scriptList struct {
	Scripts []scriptJSON `json:"scripts"`
}

type runList struct {
	Runs []runJSON `json:"runs"`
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
			return answer(scriptList{convert(scripts, newScriptJSON)}, err)
		})
	register(h, operation{id: "get-script", route: "GET " + scriptRoute, tag: tag, summary: "Read a script, with its status per server"},
		func(ctx context.Context, in *scriptInput) (*body[scriptJSON], error) {
			info, err := h.scripts.Get(ctx, in.ref())
			return answer(newScriptJSON(info), err)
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
	}, func(ctx context.Context, in *scaleInput) (*body[deploymentJSON], error) {
		return answerDeployment(h.scaleScript(ctx, in.ref(), in.To == scaleSingle))
	})
	register(h, operation{id: "roll-back-script", route: "POST " + scriptRoute + "/rollback", tag: tag, summary: "Swap the current and previous versions"},
		func(ctx context.Context, in *scriptInput) (*body[deploymentJSON], error) {
			now, err := h.scripts.Rollback(ctx, in.ref())
			return answerDeployment(script.Deployment{Version: now, Changed: true}, err)
		})
	h.addScriptAction(operation{id: "delete-script", route: "DELETE " + scriptRoute, summary: "Delete a script, with its history and logs"}, h.scripts.Delete)
	register(h, operation{id: "list-script-runs", route: "GET " + scriptRoute + "/runs", tag: tag, summary: "List the latest runs, newest first"},
		func(ctx context.Context, in *historyInput) (*body[runList], error) {
			runs, err := h.scripts.History(ctx, in.ref(), in.Limit)
			return answer(runList{convert(runs, newRunJSON)}, err)
		})
	register(h, operation{
		id: "get-script-log", route: "GET " + scriptRoute + "/log", tag: tag, summary: "Read or follow a script's log",
		notes: "That of a continuous script, or else of the latest run. To follow one run, read its job's log.",
	}, func(ctx context.Context, in *logInput) (*body[logPage], error) {
		log, err := h.scripts.Log(ctx, in.ref())
		if err != nil {
			return nil, err
		}
		return answer(scriptLog(log).page(ctx, in.From))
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
