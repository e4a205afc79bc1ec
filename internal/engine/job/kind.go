package job

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/store"
)

// DefaultQueue is the queue of a job that names none.
const DefaultQueue = "default"

// DefaultAttempts is a first try and ten retries.
const DefaultAttempts = 11

// Policy is how a job is run and kept: what a kind can have a default for.
type Policy struct {
	Attempts     int           `json:",omitzero"` // 0 is DefaultAttempts
	BackoffFirst time.Duration `json:",omitzero"`
	BackoffMost  time.Duration `json:",omitzero"`
	Timeout      time.Duration `json:",omitzero"`
	Keep         time.Duration `json:",omitzero"`
	KeepLast     int           `json:",omitzero"`
	AtMostOnce   bool          `json:",omitzero"`
	LimitKey     string        `json:",omitzero"`
	LimitN       int           `json:",omitzero"`
	StrictOrder  bool          `json:",omitzero"`
	RateKey      string        `json:",omitzero"`
	RateN        int           `json:",omitzero"`
	RatePer      time.Duration `json:",omitzero"`
	OnFailure    string        `json:",omitzero"` // the kind of an alert
	OnEnd        string        `json:",omitzero"`
	Secrets      []string      `json:",omitzero"` // It names of members of the arguments.
	Headers      []Header      `json:",omitzero"`
}

// Header is a named text that travels with a job.
type Header struct{ Name, Value string }

// SetHeader adds a header, in place of any with its name.
func (p *Policy) SetHeader(h Header) {
	p.Headers = slices.DeleteFunc(slices.Clone(p.Headers), func(other Header) bool { return other.Name == h.Name })
	p.Headers = append(p.Headers, h)
}

// MaxAttempts returns how many attempts the policy allows.
func (p *Policy) MaxAttempts() int {
	switch {
	case p.AtMostOnce:
		return 1
	case p.Attempts == 0:
		return DefaultAttempts
	}
	return p.Attempts
}

// Backoff returns the wait after a job's nth failure.
func (p *Policy) Backoff(n int) time.Duration {
	first, most, growth := 3*time.Second, 2*time.Hour, 2.4
	if p.BackoffMost > 0 {
		first, most, growth = p.BackoffFirst, p.BackoffMost, 2
	}
	wait := min(float64(first)*math.Pow(growth, float64(min(n-1, 200))), float64(most))
	return time.Duration(wait * (0.9 + 0.2*rand.Float64()))
}

// Kind is a kind's name and defaults.
type Kind struct {
	Name     string
	Aliases  []string `json:",omitzero"`
	Queue    string   `json:",omitzero"`
	Priority int32    `json:",omitzero"`
	Labels   []string `json:",omitzero"`
	Policy
	// RetriesLiftOnce says that AtMostOnce holds only for jobs with no retries of their own.
	RetriesLiftOnce bool `json:",omitzero"`
	// Lenient says that its handler passes over fields that its types lack.
	Lenient bool          `json:",omitzero"`
	Shape   payload.Shape `json:",omitzero"` // of its arguments

	Publication
}

// Publication is what the store adds to a kind.
type Publication struct {
	// Publisher is the server that last changed it, unless a client did.
	Publisher uuid.UUID `json:",omitzero"`
	// FormerSecrets are fields that are no longer tagged, as after a rollback. They stay
	// masked in the jobs that were made until then.
	FormerSecrets []string   `json:",omitzero"`
	FormerUntil   store.Time `json:",omitzero"`
}

// Names returns the kind's name and its aliases.
func (k *Kind) Names() []string { return append([]string{k.Name}, k.Aliases...) }

// SecretsAsOf returns the fields to mask in a job that was made at the given time.
func (k *Kind) SecretsAsOf(created store.Time) []string {
	if created <= k.FormerUntil {
		return payload.Union(k.Secrets, k.FormerSecrets)
	}
	return k.Secrets
}

// AtMostOnceWith reports whether a job of the kind, whose own options allow it so
// many attempts, still runs at most once.
func (k *Kind) AtMostOnceWith(attempts int) bool {
	return k.AtMostOnce && (!k.RetriesLiftOnce || attempts == 1)
}

// NewDraft returns a draft with the kind's defaults, and no ID or arguments.
func (k *Kind) NewDraft() *Job { return k.DraftIn(new(Job)) }

// DraftIn is NewDraft in the room of a zero Job.
func (k *Kind) DraftIn(j *Job) *Job {
	j.Queue, j.Kind, j.Priority, j.Labels = cmp.Or(k.Queue, DefaultQueue), k.Name, k.Priority, slices.Clip(k.Labels)
	j.Policy = k.Policy
	return j
}
