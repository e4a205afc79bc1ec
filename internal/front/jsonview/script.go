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
	Status   script.Status  `json:"status" doc:"That of the server that is furthest along. Running while a run is going."`
	Runnable bool           `json:"runnable" doc:"A live server can run it."`
	Stopped  bool           `json:"stopped" doc:"Someone stopped it, or paused its schedule."`
	Problems []string       `json:"problems,omitempty"`
	Servers  []ScriptServer `json:"servers"`
	Current  *Version       `json:"current,omitempty"`
	Previous *Version       `json:"previous,omitempty" doc:"What a rollback makes current by default."`
	Earlier  []Version      `json:"earlier,omitempty" doc:"All that it can be rolled back to, beginning with the previous one."`
	Command  string         `json:"command,omitempty" doc:"The line of a command."`
	Schedule *Schedule      `json:"schedule,omitempty"`
	Going    int            `json:"going" doc:"How many of its runs have a process."`
	Waiting  int            `json:"waiting" doc:"How many others are unfinished."`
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
	Amends   string    `json:"amends,omitempty" doc:"If a change of settings made it, the version that brought its other files."`
	Entry    string    `json:"entry" doc:"The file that is run."`
	Schedule string    `json:"schedule,omitempty" doc:"As written in settings.job."`
	Zone     string    `json:"zone,omitempty" doc:"Its own, if it does not have the site's."`
	Overlap  string    `json:"overlap,omitempty" enum:"queue,replace,allow" doc:"Absent for skip."`
	Missed   int       `json:"missed,omitempty"`
	Single   bool      `json:"is_singleton,omitempty" doc:"A continuous script runs on one server."`
	Host     string    `json:"host,omitempty" doc:"The only server that may run it."`
	Warnings []string  `json:"warnings,omitempty"`
}

// Run is a run of a script or a command.
type Run struct {
	ID        errand.ID    `json:"id" doc:"Its job, which has the log."`
	State     errand.State `json:"state"`
	Trigger   string       `json:"trigger,omitempty" doc:"Who or what started it, if that is known."`
	Scheduled bool         `json:"scheduled" doc:"A tick started it."`
	Arguments string       `json:"arguments,omitempty"`
	Version   string       `json:"version,omitempty" doc:"The digest of what it has run."`
	Created   time.Time    `json:"created"`
	Start     time.Time    `json:"start,omitzero"`
	End       time.Time    `json:"end,omitzero"`
	Server    string       `json:"server,omitempty" doc:"Where it ran, once it has ended."`
	Error     string       `json:"error,omitempty"`
	Exit      *script.Exit `json:"exit,omitempty"`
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
		Current: optional(s.Current, newVersion), Previous: optional(s.Previous, newVersion), Earlier: List(s.Earlier, newVersion),
		Schedule: optional(s.Schedule, NewSchedule), Going: s.Going, Waiting: s.Waiting, LastRun: optional(s.LastRun, NewRun),
	}
}

func newVersion(v script.Version) Version {
	s := &v.Settings
	view := Version{
		Digest: v.Digest, Deployed: v.Deployed, Folder: v.Folder, Amends: v.Amends, Entry: v.Entry, Warnings: v.Warnings,
		Schedule: s.Schedule, Zone: s.Zone, Missed: int(s.Missed), Single: s.Singleton, Host: s.Host,
	}
	if s.Overlap != errand.OverlapSkip {
		view.Overlap = s.Overlap.String()
	}
	return view
}

// NewRun leaves out what only the run's job tells.
func NewRun(r script.Run) Run {
	return Run{r.ID, r.State, r.Trigger, r.Scheduled, r.Arguments, r.Version, r.Created, r.Start, r.End, r.Server, ErrorOf(r.Job), r.Exit}
}

// NewDeployment leaves out the environment, as [NewScript] does.
func NewDeployment(d script.Deployment) Deployment {
	return Deployment{newVersion(d.Version), d.Changed}
}
