package jsonview

import (
	"time"

	"github.com/errand/errand"
)

// Queue is the state of a queue.
type Queue struct {
	Name     string               `json:"name"`
	Counts   map[errand.State]int `json:"counts" doc:"Jobs by state."`
	Oldest   time.Time            `json:"oldest,omitzero" doc:"Since when the longest-waiting enqueued job has waited."`
	Paused   bool                 `json:"paused"`
	PausedAt time.Time            `json:"paused_at,omitzero"`
	PausedBy string               `json:"paused_by,omitempty"`
}

// NewQueue counts the queue's jobs by state.
func NewQueue(q errand.QueueInfo) Queue {
	return Queue{q.Name, ByState(q.Counts), q.Oldest, q.Paused, q.PausedAt, q.PausedBy}
}

// ByState has every state, also those with no jobs.
func ByState(counts errand.Counts) map[errand.State]int {
	totals := map[errand.State]int{}
	for _, state := range errand.States() {
		totals[state] = counts.Total(state)
	}
	return totals
}

// Server is a live server.
type Server struct {
	ID        errand.ID `json:"id"`
	Name      string    `json:"name"`
	Program   string    `json:"program"`
	PID       int       `json:"pid"`
	Kinds     []string  `json:"kinds,omitempty"`
	Queues    []string  `json:"queues,omitempty" doc:"Absent, or with *, for all."`
	Workers   int       `json:"workers"`
	Running   int       `json:"running"`
	Stopping  bool      `json:"stopping"`
	Succeeded int64     `json:"succeeded" doc:"Attempts since it started."`
	Failed    int64     `json:"failed" doc:"Attempts since it started."`
	Started   time.Time `json:"started"`
	Heartbeat time.Time `json:"heartbeat"`
}

// NewServer keeps every field.
func NewServer(s errand.ServerInfo) Server { return Server(s) }
