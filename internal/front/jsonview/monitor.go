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
	Version  string               `json:"version" doc:"Send it with an action, which is then refused if the queue was paused or resumed."`
}

// NewQueue counts the queue's jobs by state.
func NewQueue(q errand.QueueInfo) Queue {
	return Queue{q.Name, ByState(q.Counts), q.Oldest, q.Paused, q.PausedAt, q.PausedBy, q.Version}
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

	Stuck         int            `json:"stuck" doc:"Handlers that have not returned within 5 s of the end of their context."`
	StuckAttempts []StuckAttempt `json:"stuck_attempts,omitempty" doc:"The first 20 of those."`
	FailingTasks  []FailingTask  `json:"failing_tasks,omitempty" doc:"Parts of its upkeep that keep failing. errand doctor and the server's log have the errors."`
}

// StuckAttempt is an attempt whose handler ignores its context.
type StuckAttempt struct {
	Job   errand.ID `json:"job"`
	Kind  string    `json:"kind"`
	Cause string    `json:"cause" doc:"Why its context ended."`
	Since time.Time `json:"since"`
}

// FailingTask leaves the error out, since a driver's text may name the database's host and user.
type FailingTask struct {
	Task  string    `json:"task"`
	Since time.Time `json:"since"`
}

// NewServer keeps every field.
func NewServer(s errand.ServerInfo) Server {
	return Server{
		s.ID, s.Name, s.Program, s.PID, s.Kinds, s.Queues, s.Workers, s.Running, s.Stopping, s.Succeeded, s.Failed, s.Started, s.Heartbeat,
		s.Stuck, List(s.StuckAttempts, func(a errand.StuckAttempt) StuckAttempt { return StuckAttempt(a) }),
		List(s.FailingTasks, func(t errand.FailingTask) FailingTask { return FailingTask{t.Task, t.Since} }),
	}
}

// Retention is how much of the past a store keeps, and who asked for that.
type Retention struct {
	InForce RetentionValues   `json:"in_force" doc:"For each field the greatest that is stated, or else the default."`
	Stated  []StatedRetention `json:"stated"`
}

// RetentionValues are the bounds on succeeded, cancelled and skipped jobs.
type RetentionValues struct {
	AgeSeconds float64 `json:"age_seconds,omitempty"`
	Count      int     `json:"count,omitempty"`
	LogBytes   int64   `json:"log_bytes,omitempty"`
}

// StatedRetention is what one program has set.
type StatedRetention struct {
	Program string    `json:"program"`
	Since   time.Time `json:"since"`
	Version string    `json:"version" doc:"Send it with a withdrawal, which is then refused if any program's retention has changed."`
	RetentionValues
}

// NewRetention takes what [errand.Client.Retention] returns.
func NewRetention(inForce errand.Retention, stated []errand.StatedRetention) Retention {
	values := func(r errand.Retention) RetentionValues { return RetentionValues{r.Age.Seconds(), r.Count, r.LogBytes} }
	return Retention{values(inForce), List(stated, func(s errand.StatedRetention) StatedRetention {
		return StatedRetention{s.Program, s.Since, s.Version, values(s.Retention)}
	})}
}

// KindStats describes the attempts of one kind that succeeded or failed.
type KindStats struct {
	Kind      string `json:"kind"`
	Succeeded int64  `json:"succeeded"`
	Failed    int64  `json:"failed"`
	Run       Spread `json:"run_seconds" doc:"Time in the handler."`
	Wait      Spread `json:"wait_seconds" doc:"Time spent enqueued before an attempt."`
}

// Spread has percentiles, right to within 7%, and the greatest of some durations.
type Spread struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

// NewKindStats has durations in seconds.
func NewKindStats(k errand.KindStats) KindStats {
	seconds := func(s errand.Spread) Spread {
		return Spread{s.P50.Seconds(), s.P90.Seconds(), s.P99.Seconds(), s.Max.Seconds()}
	}
	return KindStats{k.Kind, k.Succeeded, k.Failed, seconds(k.Run), seconds(k.Wait)}
}
