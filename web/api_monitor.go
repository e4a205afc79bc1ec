package web

import (
	"context"
	"net/http"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
)

type overview struct {
	Counts    map[errand.State]int `json:"counts" doc:"Jobs by state."`
	Attention []concern            `json:"attention"`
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

func (h *Handler) addMonitorAPI() {
	const tag = "Monitoring"
	register(h, operation{id: "list-queues", route: "GET /queues", tag: "Queues", summary: "List queues"},
		func(ctx context.Context, _ *nothing) (*body[queueList], error) {
			queues, err := h.client.Queues(ctx)
			return answer(queueList{jsonview.List(queues, jsonview.NewQueue)}, err)
		})
	h.addNamedAction(operation{id: "pause-queue", route: "POST /queues/{name}/pause", tag: "Queues", summary: "Pause a queue"}, (*errand.Client).PauseQueue)
	h.addNamedAction(operation{id: "resume-queue", route: "POST /queues/{name}/resume", tag: "Queues", summary: "Resume a queue"}, (*errand.Client).ResumeQueue)
	register(h, operation{
		id: "get-overview", route: "GET /overview", tag: tag, summary: "Count jobs, and list what needs attention", notes: "Up to a second old.",
	}, func(ctx context.Context, _ *nothing) (*body[overview], error) {
		s, err := h.readStatus(ctx)
		return answer(overview{jsonview.ByState(s.Counts), s.concerns()}, err)
	})
	register(h, operation{id: "get-throughput", route: "GET /throughput", tag: tag, summary: "Count ended attempts over time"},
		func(ctx context.Context, in *throughputInput) (*body[throughput], error) {
			return answer(h.cache.spans[in.Span].get(ctx))
		})
	register(h, operation{id: "list-servers", route: "GET /servers", tag: tag, summary: "List live servers", notes: "Up to a second old."},
		func(ctx context.Context, _ *nothing) (*body[serverList], error) {
			servers, err := h.cache.servers.get(ctx)
			return answer(serverList{jsonview.List(servers, jsonview.NewServer)}, err)
		})
	register(h, operation{id: "list-kinds", route: "GET /kinds", tag: tag, summary: "List the kinds that servers have published"},
		func(ctx context.Context, _ *nothing) (*body[kindList], error) {
			kinds, err := h.client.Kinds(ctx)
			return answer(kindList{kinds}, err)
		})
	register(h, operation{id: "get-kind-stats", route: "GET /kinds/stats", tag: tag, summary: "Count and time the attempts of each kind", notes: "Some seconds old."},
		func(ctx context.Context, in *kindStatsInput) (*body[kindStatsList], error) {
			stats, err := h.cache.kindStats[in.Span].get(ctx)
			return answer(kindStatsList{jsonview.List(stats, jsonview.NewKindStats)}, err)
		})
	register(h, operation{id: "get-retention", route: "GET /retention", tag: tag, summary: "Read the retention in force, and who set it"},
		func(ctx context.Context, _ *nothing) (*body[jsonview.Retention], error) {
			inForce, stated, err := h.client.Retention(ctx)
			return answer(jsonview.NewRetention(inForce, stated), err)
		})
	h.addNamedAction(operation{
		id: "withdraw-retention", route: "DELETE /retention/{name}", tag: tag, summary: "Withdraw a retired program's retention",
		notes: "Servers then erase what only that program kept. It is refused while a running server of the program states one.",
	}, (*errand.Client).WithdrawRetention)
	h.open.HandleFunc("GET /healthz", h.health)
}

// health needs no token, so it tells nothing more and reads through the cache.
func (h *Handler) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	if _, err := h.cache.counts.get(ctx); err != nil {
		http.Error(w, "the store is not answering", http.StatusServiceUnavailable)
		return
	}
	_, _ = w.Write([]byte("ok\n")) // the caller has gone
}

// A span is the stretch of time that a graph shows.
type span struct {
	step  time.Duration
	steps int
	fresh time.Duration
}

var spans = map[string]span{
	"hour":  {time.Minute, 60, 5 * time.Second},
	"day":   {30 * time.Minute, 48, 15 * time.Second},
	"month": {24 * time.Hour, 30, time.Minute},
}

type throughput struct {
	StepSeconds int      `json:"step_seconds"`
	Samples     []sample `json:"samples" doc:"Oldest first. The last is still filling."`
}

type sample struct {
	Time      time.Time `json:"time"`
	Succeeded int64     `json:"succeeded"`
	Failed    int64     `json:"failed"`
}

func (s span) read(ctx context.Context, client *errand.Client) (throughput, error) {
	start := time.Now().UTC().Truncate(s.step).Add(-time.Duration(s.steps-1) * s.step)
	samples := make([]sample, s.steps)
	for i := range samples {
		samples[i].Time = start.Add(time.Duration(i) * s.step)
	}
	minutes, err := client.Throughput(ctx, start)
	for _, m := range minutes {
		into := &samples[min(int(m.Minute.Sub(start)/s.step), s.steps-1)] // the store's clock may be ahead
		into.Succeeded, into.Failed = into.Succeeded+m.Succeeded, into.Failed+m.Failed
	}
	return throughput{int(s.step.Seconds()), samples}, err
}
