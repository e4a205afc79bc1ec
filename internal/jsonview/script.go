package jsonview

import (
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
)

// Script is a script or a command, and its state.
type Script struct {
	Name     string         `json:"name"`
	Type     script.Type    `json:"type" enum:"triggered,continuous,command"`
	Status   script.Status  `json:"status" doc:"That of the server that is furthest along."`
	Runnable bool           `json:"runnable" doc:"A live server can run it."`
	Stopped  bool           `json:"stopped" doc:"Someone stopped it, or paused its schedule."`
	Problems []string       `json:"problems,omitempty"`
	Servers  []ScriptServer `json:"servers"`
	Current  *Version       `json:"current,omitempty"`
	Previous *Version       `json:"previous,omitempty" doc:"What a rollback makes current."`
	Command  string         `json:"command,omitempty" doc:"The line of a command."`
	Schedule *Schedule      `json:"schedule,omitempty"`
	LastRun  *Run           `json:"last_run,omitempty"`
}

// ScriptServer is a script's state on one server.
type ScriptServer struct {
	Server   string        `json:"server"`
	Status   script.Status `json:"status" enum:"Unable,Ready,Initializing,Starting,Running,PendingRestart,InactiveInstance,Stopping,Stopped"`
	Since    time.Time     `json:"since,omitzero"`
	Problem  string        `json:"problem,omitempty" doc:"Why this server cannot run it."`
	Warning  string        `json:"warning,omitempty"`
	Digest   string        `json:"digest,omitempty" doc:"Of the version that this server has taken up."`
	Restarts int           `json:"restarts,omitempty"`
	LastExit string        `json:"last_exit,omitempty"`
}

// Version has no env, which may hold secrets.
type Version struct {
	Digest   string    `json:"digest"`
	Deployed time.Time `json:"deployed"`
	Folder   string    `json:"folder,omitempty" doc:"The watched folder that it came from."`
	Entry    string    `json:"entry" doc:"The file that is run."`
	Schedule string    `json:"schedule,omitempty" doc:"As written in settings.job."`
	Single   bool      `json:"is_singleton,omitempty" doc:"A continuous script runs on one server."`
	Host     string    `json:"host,omitempty" doc:"The only server that may run it."`
	Warnings []string  `json:"warnings,omitempty"`
}

// Run is a run of a script or a command.
type Run struct {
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

// Deployment is the result of a deploy.
type Deployment struct {
	Current Version `json:"current"`
	Changed bool    `json:"changed" doc:"False if this content was already current."`
}

// NewScript leaves out the environment of its versions.
func NewScript(s script.Info) Script {
	return Script{
		Name: s.Name, Type: s.Type, Status: s.Status, Runnable: s.Runnable, Stopped: s.Stopped, Problems: s.Problems, Command: s.Command,
		Servers: List(s.Servers, func(s script.ServerStatus) ScriptServer { return ScriptServer(s) }),
		Current: optional(s.Current, newVersion), Previous: optional(s.Previous, newVersion),
		Schedule: optional(s.Schedule, NewSchedule), LastRun: optional(s.LastRun, NewRun),
	}
}

func newVersion(v script.Version) Version {
	return Version{v.Digest, v.Deployed, v.Folder, v.Entry, v.Settings.Schedule, v.Settings.Singleton, v.Settings.Host, v.Warnings}
}

// NewRun leaves out what only the run's job tells.
func NewRun(r script.Run) Run {
	return Run{r.ID, r.State, r.Trigger, r.Created, r.Start, r.End, r.Server, ErrorOf(r.Job), r.Exit}
}

// NewDeployment leaves out the environment, as [NewScript] does.
func NewDeployment(d script.Deployment) Deployment {
	return Deployment{newVersion(d.Version), d.Changed}
}
