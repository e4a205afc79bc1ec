package operator

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/txn"
)

// Unhandled returns the counts, in the given states, of jobs that none of the servers runs.
func Unhandled(counts errand.Counts, servers []errand.ServerInfo, states ...errand.State) errand.Counts {
	return slices.DeleteFunc(slices.Clone(counts), func(c errand.Count) bool {
		return !slices.Contains(states, c.State) ||
			slices.ContainsFunc(servers, func(s errand.ServerInfo) bool { return s.Handles(c.Queue, c.Kind) })
	})
}

// Stranded counts the Running jobs whose server has stopped answering.
func Stranded(ctx context.Context, client *errand.Client) (int, error) {
	return cluster.CountStranded(ctx, txn.New(client.Store()))
}

// EnqueuedBy records with a job who asked for it.
func EnqueuedBy(name string) errand.Option { return errand.Header("enqueued-by", name) }

// ForcedRequest returns a request for a kind that no server has published. The job gets errand's own defaults.
func ForcedRequest(kind string, args json.RawMessage, options ...errand.Option) (errand.Request, error) {
	forced, err := errand.NewKind[json.RawMessage](kind)
	if err != nil {
		return errand.Request{}, err
	}
	return forced.With(args, options...), nil
}

// RetentionWithout returns what would be in force if a program's statement were withdrawn.
func RetentionWithout(client *errand.Client, stated []errand.StatedRetention, program string) errand.Retention {
	var others []cluster.StatedRetention
	for _, s := range stated {
		if s.Program != program {
			others = append(others, cluster.StatedRetention{Retention: cluster.Retention(s.Retention)})
		}
	}
	return errand.Retention(cluster.InForce(others, client.Store().Traits()))
}

// LastRuns returns, by ID, the last run of each schedule for which the store still has one.
func LastRuns(ctx context.Context, client *errand.Client, schedules []errand.ScheduleInfo) (map[errand.ID]*errand.Job, error) {
	filter, runs := errand.Filter{Limit: len(schedules)}, map[errand.ID]*errand.Job{}
	for _, s := range schedules {
		if !s.LastRun.IsZero() {
			filter.IDs = append(filter.IDs, s.LastRun)
		}
	}
	for more := len(filter.IDs) > 0; more; more = filter.Cursor != "" {
		page, err := client.Find(ctx, filter)
		if err != nil {
			return nil, err
		}
		for _, j := range page.Jobs {
			runs[j.ID] = j
		}
		filter.Cursor = page.Cursor
	}
	return runs, nil
}
