package api

import (
	"context"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/web/internal/lookup"
)

type overview struct {
	Counts    map[errand.State]int `json:"counts" doc:"Jobs by state."`
	Attention []lookup.Concern     `json:"attention"`
}

type queueList struct {
	Queues []jsonview.Queue `json:"queues"`
}

type serverList struct {
	Servers []jsonview.Server `json:"servers"`
}

type kindList struct {
	Kinds []string `json:"kinds"`
}

type kindStatsInput struct {
	Span string `query:"span" enum:"day,month" default:"day" doc:"The last 24 hours, or 30 days."`
}

type kindStatsList struct {
	Kinds []jsonview.KindStats `json:"kinds" doc:"Those that are published or had attempts, by name."`
}

type throughputInput struct {
	Span string `query:"span" enum:"hour,day,month" default:"day" doc:"An hour by minutes, a day by half hours, or 30 days by days."`
}

func (a *API) addMonitorAPI() {
	const tag = "Monitoring"
	register(a, operation{id: "list-queues", route: "GET /queues", tag: "Queues", summary: "List queues"},
		func(ctx context.Context, _ *nothing) (*body[queueList], error) {
			queues, err := a.client.Queues(ctx)
			return answer(queueList{jsonview.List(queues, jsonview.NewQueue)}, err)
		})
	a.addNamedAction(operation{id: "pause-queue", route: "POST /queues/{name}/pause", tag: "Queues", summary: "Pause a queue"}, (*errand.Client).PauseQueue)
	a.addNamedAction(operation{id: "resume-queue", route: "POST /queues/{name}/resume", tag: "Queues", summary: "Resume a queue"}, (*errand.Client).ResumeQueue)
	register(a, operation{
		id: "get-overview", route: "GET /overview", tag: tag, summary: "Count jobs, and list what needs attention", notes: "Up to a second old.",
	}, func(ctx context.Context, _ *nothing) (*body[overview], error) {
		s, err := a.cache.Status(ctx)
		return answer(overview{jsonview.ByState(s.Counts), s.Concerns()}, err)
	})
	register(a, operation{id: "get-throughput", route: "GET /throughput", tag: tag, summary: "Count ended attempts over time"},
		func(ctx context.Context, in *throughputInput) (*body[lookup.Throughput], error) {
			return answer(a.cache.Throughput[in.Span](ctx))
		})
	register(a, operation{id: "list-servers", route: "GET /servers", tag: tag, summary: "List live servers", notes: "Up to a second old."},
		func(ctx context.Context, _ *nothing) (*body[serverList], error) {
			servers, err := a.cache.Servers(ctx)
			return answer(serverList{jsonview.List(servers, jsonview.NewServer)}, err)
		})
	register(a, operation{id: "list-kinds", route: "GET /kinds", tag: tag, summary: "List the kinds that servers have published"},
		func(ctx context.Context, _ *nothing) (*body[kindList], error) {
			kinds, err := a.client.Kinds(ctx)
			return answer(kindList{kinds}, err)
		})
	register(a, operation{id: "get-kind-stats", route: "GET /kinds/stats", tag: tag, summary: "Count and time the attempts of each kind", notes: "Some seconds old."},
		func(ctx context.Context, in *kindStatsInput) (*body[kindStatsList], error) {
			stats, err := a.cache.KindStats[in.Span](ctx)
			return answer(kindStatsList{jsonview.List(stats, jsonview.NewKindStats)}, err)
		})
	register(a, operation{id: "get-retention", route: "GET /retention", tag: tag, summary: "Read the retention in force, and who set it"},
		func(ctx context.Context, _ *nothing) (*body[jsonview.Retention], error) {
			inForce, stated, err := a.client.Retention(ctx)
			return answer(jsonview.NewRetention(inForce, stated), err)
		})
	a.addNamedAction(operation{
		id: "withdraw-retention", route: "DELETE /retention/{name}", tag: tag, summary: "Withdraw a retired program's retention",
		notes: "Servers then erase what only that program kept. It is refused while a running server of the program states one.",
	}, (*errand.Client).WithdrawRetention)
}
