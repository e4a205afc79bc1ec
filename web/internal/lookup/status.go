package lookup

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/operator"
	"github.com/errand/errand/script"
	"github.com/errand/errand/web/internal/words"
)

// Status is the state of the whole store, up to a second old.
type Status struct {
	Counts   errand.Counts
	Queues   []errand.QueueInfo
	Servers  []errand.ServerInfo
	Stranded int
	// FailedLately counts the attempts that failed in this minute and the one before.
	FailedLately int
	Skipping     errand.SchedulePage
	Scripts      []script.Info
}

// Status reads the parts of a [Status] through the cache.
func (c *Cache) Status(ctx context.Context) (s Status, err error) {
	if s.Counts, err = c.Counts(ctx); err != nil {
		return s, err
	}
	if s.Queues, err = c.Queues(ctx); err != nil {
		return s, err
	}
	if s.Servers, err = c.Servers(ctx); err != nil {
		return s, err
	}
	// With no live server every running job is stranded, however long ago its server was lost.
	s.Stranded = s.Counts.Total(errand.Running)
	if s.Stranded > 0 && len(s.Servers) > 0 {
		if s.Stranded, err = c.stranded(ctx); err != nil {
			return s, err
		}
	}
	hour, err := c.Throughput["hour"](ctx)
	if err != nil {
		return s, err
	}
	for _, minute := range hour.Samples[len(hour.Samples)-2:] {
		s.FailedLately += int(minute.Failed)
	}
	if s.Skipping, err = c.skipping(ctx); err != nil || c.Scripts == nil {
		return s, err
	}
	s.Scripts, err = c.Scripts(ctx)
	return s, err
}

// A Concern is something that needs a person.
type Concern struct {
	Type     string `json:"type" enum:"no-servers,stranded,failing-task,stuck,script,unhandled,paused-queue,skipping-schedule,retrying,failing,failed"`
	Message  string `json:"message"`
	Count    int    `json:"count" doc:"Of jobs, or of skipped ticks."`
	Kind     string `json:"kind,omitempty"`
	Queue    string `json:"queue,omitempty"`
	Version  string `json:"version,omitempty" doc:"Of a paused queue."`
	Schedule string `json:"schedule,omitempty"`
	Server   string `json:"server,omitempty" doc:"The name of a server with stuck handlers or a failing task."`
	Script   string `json:"script,omitempty" doc:"Its route, as scripts/TYPE/NAME."`
}

// Concerns lists first what keeps jobs from running.
func (s Status) Concerns() []Concern {
	all := []Concern{}
	if len(s.Servers) == 0 {
		all = append(all, Concern{Type: "no-servers", Message: "No server is running", Count: s.Counts.Total(errand.Enqueued)})
	}
	if s.Stranded > 0 {
		all = append(all, Concern{Type: "stranded", Count: s.Stranded, Message: "The server of " + words.Plural(s.Stranded, "running job") + " has stopped answering"})
	}
	for _, server := range s.Servers {
		// A task's error stays out, since a driver's text may name the database's host.
		for _, task := range server.FailingTasks {
			all = append(all, Concern{Type: "failing-task", Server: server.Name, Message: fmt.Sprintf("The server %s keeps failing at %s", server.Name, task.Task)})
		}
		if server.Stuck > 0 {
			all = append(all, Concern{Type: "stuck", Count: server.Stuck, Server: server.Name,
				Message: fmt.Sprintf("The server %s has %s", server.Name, words.Plural(server.Stuck, "stuck handler"))})
		}
	}
	for _, info := range s.Scripts {
		if len(info.Problems) > 0 && len(s.Servers) > 0 {
			all = append(all, Concern{Type: "script", Script: ScriptPath(info.Ref), Message: fmt.Sprintf("The script %s: %s", info.Name, info.Problems[0])})
		}
	}
	if len(s.Servers) > 0 {
		for _, c := range operator.Unhandled(s.Counts, s.Servers, errand.Enqueued) {
			all = append(all, Concern{Type: "unhandled", Count: c.N, Kind: c.Kind, Queue: c.Queue,
				Message: fmt.Sprintf("No live server handles %s on the queue %s", c.Kind, c.Queue)})
		}
	}
	for _, q := range s.Queues {
		if q.Paused {
			all = append(all, Concern{Type: "paused-queue", Count: q.Counts.Total(errand.Enqueued), Queue: q.Name, Version: q.Version,
				Message: fmt.Sprintf("The queue %s was paused by %s", q.Name, cmp.Or(q.PausedBy, "a program"))})
		}
	}
	for _, k := range CountByKind(s.Counts, errand.Retrying) {
		all = append(all, Concern{Type: "retrying", Count: k.Count, Kind: k.Kind, Message: words.Plural(k.Count, k.Kind+" job") + " failing and being retried"})
	}
	// Behind a backlog, a job that keeps failing spends most of its time in the queue.
	if s.FailedLately > 0 && s.Counts.Total(errand.Retrying, errand.Failed) == 0 && s.Counts.Total(errand.Enqueued, errand.Throttled) > 0 {
		all = append(all, Concern{Type: "failing", Count: s.FailedLately, Message: words.Plural(s.FailedLately, "attempt") + " failed in the last two minutes"})
	}
	for _, k := range CountByKind(s.Counts, errand.Failed) {
		all = append(all, Concern{Type: "failed", Count: k.Count, Kind: k.Kind, Message: words.Plural(k.Count, k.Kind+" job") + " failed"})
	}
	for _, schedule := range s.Skipping.Schedules {
		all = append(all, Concern{Type: "skipping-schedule", Count: schedule.SkippedInARow, Schedule: schedule.Name,
			Message: fmt.Sprintf("The schedule %s keeps skipping ticks", schedule.Name)})
	}
	return all
}

// A KindCount is a number of jobs of one kind.
type KindCount struct {
	Kind  string
	Count int
}

// CountByKind returns the kinds that have jobs in some states, largest first.
func CountByKind(counts errand.Counts, states ...errand.State) (kinds []KindCount) {
	sums := map[string]int{}
	for _, c := range counts {
		if slices.Contains(states, c.State) {
			sums[c.Kind] += c.N
		}
	}
	for kind, n := range sums {
		kinds = append(kinds, KindCount{kind, n})
	}
	slices.SortFunc(kinds, func(a, b KindCount) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kind, b.Kind)) })
	return kinds
}

// ScriptPath returns what is both a script's page and, in the API, its route.
func ScriptPath(ref script.Ref) string {
	return "scripts/" + string(ref.Type) + "/" + url.PathEscape(ref.Name)
}
