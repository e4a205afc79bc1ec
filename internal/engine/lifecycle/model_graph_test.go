package lifecycle_test

import (
	"context"
	"slices"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// The model's gates, each with its n.
var (
	modelGates = map[string]int{"one": 1, "two": 2}
	modelKeys  = []string{"one", "two"}
)

const modelWindow = 6 * modelTick

// sketch draws the drafts of one call.
type sketch struct {
	*model
	drafts  []*job.Job
	parents []store.ID // stored jobs, and drafts that are complete
	keyed   bool
}

func (m *model) enqueue() {
	s := &sketch{model: m, keyed: true}
	var into *job.Job
	if !m.interfering && m.chance("joins", 3) {
		into = m.some("batch", func(j *job.Job) bool { return j.IsBatch && unfinished(j) })
	}
	// A cycle is found only among jobs that have their edges, and before keys
	// put one job in another's place.
	if into == nil || !m.staging() && len(m.live(func(j *job.Job) bool { return j.Unresolved })) == 0 {
		for range 3 {
			if j := m.some("parent", anyJob); j != nil {
				s.parents = append(s.parents, j.ID)
			}
		}
	}
	switch m.pick("shape", 8) {
	case 0, 1, 2:
		s.keyed = into == nil
		s.batch(job.None, 0)
	case 3:
		for range 2*lifecycle.LinePage + 3 {
			j := s.draft("job", job.None)
			j.LimitKey, j.LimitN = "two", modelGates["two"]
		}
	default:
		for range 1 + m.pick("jobs", 4) {
			s.job(job.None, into == nil)
		}
	}
	for _, j := range s.drafts {
		if into != nil && j.Batch == job.None {
			j.Batch, j.Joins = into.ID, true
		}
		m.drafts[j.ID] = j.Clone()
	}

	// As in a caller's transaction, where jobs are only inserted.
	blind := m.chance("blind", 6)
	var stored []store.ID
	err := m.process(func(ctx context.Context, e *lifecycle.Engine) (err error) {
		e.SetBesideOthers(blind)
		if blind && into == nil {
			e.Store.(*unreliable).faults = 0
		}
		stored, err = e.Enqueue(ctx, s.drafts)
		return err
	})
	var whole []store.ID
	for i, j := range s.drafts {
		if s.drafts[0].IsBatch || !j.HasKeys() {
			whole = append(whole, j.ID)
		}
		if refusal.Is(err) {
			m.refused = append(m.refused, j.ID)
		} else if err == nil && (stored[0] == s.drafts[0].ID || !s.drafts[0].IsBatch) {
			m.promised = append(m.promised, stored[i])
		}
	}
	if len(whole) > 0 {
		m.calls = append(m.calls, whole)
	}
}

func (s *sketch) draft(kind string, batch store.ID) *job.Job {
	j := (&job.Kind{Name: kind}).NewDraft()
	j.ID, j.Args, j.Batch, j.Attempts = job.NewID(), []byte("null"), batch, 2
	s.drafts = append(s.drafts, j)
	return j
}

func (s *sketch) key() string { return modelKeys[s.pick("key", len(modelKeys))] }

// relate draws what jobs and batches both can have.
func (s *sketch) relate(j *job.Job) {
	for len(s.parents) > 0 && s.chance("has parent", 2) && len(j.Parents) < 3 {
		id := s.parents[s.pick("parent", len(s.parents))]
		if slices.Contains(j.ParentIDs(), id) {
			break
		}
		when := []job.Condition{job.OnSuccess, job.OnSuccess, job.OnFailure, job.OnEnd}[s.pick("when", 4)]
		j.Parents = append(j.Parents, job.Parent{ID: id, When: when})
	}
	if s.chance("delay", 6) {
		j.Delay = 4 * modelTick
	}
	if s.chance("keep", 8) {
		j.Keep = modelTick
	}
	// A batch within one that has the same key would be its own member.
	if s.keyed && (!j.IsBatch || j.Batch == job.None) && s.chance("idempotent", 6) {
		j.IdempotencyKey = s.key()
	}
}

func (s *sketch) job(batch store.ID, alone bool) *job.Job {
	j := s.draft("job", batch)
	s.relate(j)
	if s.chance("limit", 3) {
		j.LimitKey, j.StrictOrder = s.key(), s.chance("in order", 3)
		j.LimitN = modelGates[j.LimitKey]
	}
	if s.chance("rate", 4) {
		j.RateKey, j.RatePer = s.key(), modelWindow
		j.RateN = modelGates[j.RateKey]
	}
	switch exclusive := s.pick("exclusive", 6); {
	case !alone:
	case exclusive == 3:
		j.UniqueKey = s.key()
	case exclusive == 4:
		j.UniqueKey, j.UniqueFor = s.key(), 3*modelTick
	case exclusive == 5:
		j.DebounceKey, j.Delay, j.DebounceLongest, j.Parents = "one", modelTick, 3*modelTick, nil
	}
	return j
}

func (s *sketch) batch(outer store.ID, depth int) *job.Job {
	batch := s.draft("batch", outer)
	batch.IsBatch = true
	s.relate(batch)
	for range s.pick("members", 6-depth) {
		var member *job.Job
		if depth < 2 && s.chance("nested", 4) {
			member = s.batch(batch.ID, depth+1)
		} else {
			member = s.job(batch.ID, false)
		}
		s.parents = append(s.parents, member.ID, member.ID)
	}
	return batch
}
