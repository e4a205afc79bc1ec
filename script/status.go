package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
)

// Status is what a server is doing with a script. The names are Kudu's, where it has one.
type Status string

// The statuses. On a server, only a continuous script has those after Ready.
const (
	Unable           Status = "Unable" // the Problem says why
	Ready            Status = "Ready"
	Initializing     Status = "Initializing"
	Starting         Status = "Starting"
	Running          Status = "Running"
	PendingRestart   Status = "PendingRestart"
	InactiveInstance Status = "InactiveInstance" // another server has the single instance
	Stopping         Status = "Stopping"
	Stopped          Status = "Stopped" // and no process is left
)

// ServerStatus is a script's state on one live server.
type ServerStatus struct {
	Server string
	Status Status
	Since  time.Time
	// Problem says why the server cannot run the script.
	Problem string `json:",omitzero"`
	// Warning tells of a setting that the server cannot honour.
	Warning string `json:",omitzero"`
	// Digest is that of the version that the server has taken up.
	Digest string `json:",omitzero"`
	// Restarts counts a continuous script's exits since it was last started or
	// deployed, and LastExit tells of the latest.
	Restarts int    `json:",omitzero"`
	LastExit string `json:",omitzero"`
}

// Info is a script and its state.
type Info struct {
	Ref
	// Current is nil for a command, and for a watched folder that has never been
	// fit to deploy.
	Current, Previous *Version
	// Earlier are the versions that it can be rolled back to, beginning with Previous.
	Earlier []Version
	// Command is the line of a command.
	Command string
	// Stopped says that someone stopped it, or paused its schedule.
	Stopped bool
	// Status sums up Servers: the one that is furthest along. It is Running while a run is going.
	Status  Status
	Servers []ServerStatus
	// Runnable says that a live server can run it.
	Runnable bool
	// Problems are what needs attention. See also the version's Warnings.
	Problems []string
	// Schedule is nil if it has none.
	Schedule *errand.ScheduleInfo
	// Going counts its runs that have a process, and Waiting its other unfinished ones.
	Going, Waiting int
	// LastRun is the run that changed last, if there is one.
	LastRun *Run
}

// A presence is what a runner tells the others. Its record expires if it dies.
type presence struct {
	Name    string
	Folder  string                 `json:",omitzero"` // This is its watched folder, by the name that offers use.
	Windows bool                   `json:",omitzero"`
	Scripts map[string]scriptState // Both maps are by the key of the script.
	Watched map[string]watchedState
}

type scriptState struct {
	Ref Ref
	ServerStatus
	Command string `json:",omitzero"`
}

type watchedState struct {
	Ref     Ref
	Problem string `json:",omitzero"`
}

// presences returns those of the live runners, by name.
func presences(tx *txn.Tx) (live []presence) {
	now, err := tx.DB.Store.Now(tx.Ctx)
	tx.Fail(err)
	for _, r := range tx.ScanAll(keyspace.ScriptServer) {
		if p, _ := codec.Sound[presence](r.Value); r.Due > now {
			live = append(live, p)
		}
	}
	slices.SortStableFunc(live, func(a, b presence) int { return cmp.Compare(a.Name, b.Name) })
	return live
}

// List returns all scripts and the commands of live servers, by type and name.
// It includes watched folders that could not be deployed.
func (c *Client) List(ctx context.Context) ([]Info, error) {
	tx := c.db.Read(ctx)
	return c.describe(tx, allDefinitions(tx), func(Ref) bool { return true })
}

// Get returns one of the scripts that [Client.List] does.
func (c *Client) Get(ctx context.Context, ref Ref) (Info, error) {
	tx := c.db.Read(ctx)
	ref, err := resolve(tx, ref)
	if ifFound(err) != nil {
		return Info{}, err
	}
	var defs []*definition
	if err == nil && ref.Type != Declared {
		defs = append(defs, decodeDefinition(tx.Record(scriptKey(ref)).Record))
	}
	infos, err := c.describe(tx, defs, func(other Ref) bool { return other.key() == Ref{ref.Name, cmp.Or(ref.Type, other.Type)}.key() })
	if err != nil || len(infos) == 0 {
		return Info{}, cmp.Or(err, notFound(ref))
	}
	return infos[0], nil
}

func (c *Client) describe(tx *txn.Tx, defs []*definition, wanted func(Ref) bool) (list []Info, err error) {
	servers, site := presences(tx), readSite(tx)
	counts, err := c.jobs.Counts(tx.Ctx)
	if err := cmp.Or(tx.Err, err); err != nil {
		return nil, err
	}
	infos := map[string]*Info{}
	for _, def := range defs {
		infos[def.key()] = newInfo(def, site)
	}
	for _, p := range servers {
		p.addTo(infos, wanted)
	}
	for _, key := range slices.Sorted(maps.Keys(infos)) {
		info := infos[key]
		info.sumUp(len(servers))
		info.countRuns(counts)
		if err := c.addRuns(tx.Ctx, info); err != nil {
			return nil, err
		}
		list = append(list, *info)
	}
	return list, nil
}

func newInfo(d *definition, site *siteState) *Info {
	if d.Current == nil {
		return &Info{Ref: d.Ref, Problems: []string{"its record in the store is damaged; deploy it again"}}
	}
	info := &Info{Ref: d.Ref, Current: &d.Current.Version, Stopped: d.Stopped}
	for _, r := range d.releases()[1:] {
		info.Earlier = append(info.Earlier, r.Version)
	}
	if len(info.Earlier) > 0 {
		info.Previous = &info.Earlier[0]
	}
	if site.Stopped {
		info.problem("%v", ErrAllStopped)
	} else if site.DisableSchedule && d.Current.Settings.Schedule != "" {
		info.problem("its schedule is off, by WEBJOBS_DISABLE_SCHEDULE")
	}
	return info
}

func (p *presence) addTo(infos map[string]*Info, wanted func(Ref) bool) {
	for key, state := range p.Scripts {
		if infos[key] == nil && state.Ref.Type == Declared && wanted(state.Ref) {
			infos[key] = &Info{Ref: state.Ref, Command: state.Command}
		}
		if info := infos[key]; info != nil {
			info.Servers = append(info.Servers, state.ServerStatus)
		}
	}
	for key, state := range p.Watched {
		if state.Problem != "" && wanted(state.Ref) {
			infos[key] = cmp.Or(infos[key], &Info{Ref: state.Ref})
			infos[key].problem("the folder on %s cannot be deployed: %s", p.Name, state.Problem)
		}
	}
}

func (i *Info) problem(format string, args ...any) {
	i.Problems = append(i.Problems, fmt.Sprintf(format, args...))
}

func (i *Info) sumUp(servers int) {
	for _, status := range []Status{Running, Stopping, Starting, PendingRestart, Initializing, InactiveInstance, Stopped, Ready, Unable} {
		if slices.ContainsFunc(i.Servers, func(s ServerStatus) bool { return s.Status == status }) {
			i.Status, i.Runnable = status, status != Unable
			break
		}
	}
	switch {
	case i.Status != "":
	case i.Current == nil:
		i.Status = Unable
	case servers == 0:
		i.Status = Unable
		i.problem("no server that runs scripts is up")
	default: // The servers have yet to hear of it.
		i.Status = Initializing
	}
	if !i.Runnable && len(i.Servers) > 0 {
		i.problem("no server can run it%s", whyUnable(i.Servers))
	}
	for _, s := range i.Servers {
		if s.Warning != "" {
			i.problem("on %s, %s", s.Server, s.Warning)
		}
		if s.Status == PendingRestart && s.Restarts >= crashLoop {
			i.problem("on %s it has exited %d times, last with %s", s.Server, s.Restarts, s.LastExit)
		}
	}
}

// whyUnable gives each reason once, with the servers that it holds for.
func whyUnable(servers []ServerStatus) (text string) {
	names := map[string][]string{}
	for _, s := range servers {
		names[s.Problem] = append(names[s.Problem], s.Server)
	}
	for _, problem := range slices.Sorted(maps.Keys(names)) {
		text += fmt.Sprintf("; on %s, %s", strings.Join(names[problem], " and "), problem)
	}
	return text
}

func (i *Info) countRuns(counts errand.Counts) {
	kind := i.Kind()
	for _, count := range counts {
		switch {
		case i.Type == Continuous || count.Kind != kind || count.State.Final():
		case count.State == errand.Running:
			i.Going += count.N
		default:
			i.Waiting += count.N
		}
	}
	if i.Going > 0 && i.Status == Ready {
		i.Status = Running
	}
}

func (c *Client) addRuns(ctx context.Context, info *Info) error {
	if info.Type == Continuous {
		return nil
	}
	switch schedule, err := c.jobs.Schedule(ctx, info.Kind()); {
	case err == nil:
		info.Schedule, info.Stopped = &schedule, schedule.Paused
	case !errors.Is(err, errand.ErrNotFound):
		return err
	}
	runs, err := c.runs(ctx, info.Ref, 1)
	if len(runs) > 0 {
		info.LastRun = &runs[0]
	}
	return err
}
