package worker

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/store"
)

// A roster has a server's attempts, from their claim until their outcome is recorded,
// and deals out its workers. An attempt takes up a worker for all that time.
type roster struct {
	workers int
	logs    logBudget
	behind  atomic.Bool // The process cannot keep up with its handlers; see pacer.

	work    wake.Signal // There may be an outcome to record, or a job to claim.
	changed wake.Signal // The load has fallen during a stop.
	quiet   wake.Signal // The last attempt has gone, or a timer has fired.

	// Claims share this lock from their sending until their jobs are in attempts.
	// Whoever holds it alone knows that attempts is the whole truth.
	claiming sync.RWMutex

	mu       sync.Mutex
	attempts map[attemptKey]*Attempt
	finished []*Attempt // Nobody has taken their outcomes yet.
	running  int        // It counts the handlers that have not returned.
	reserved int        // It counts the workers that claims in flight will add to attempts.
	stopping bool
	queues   queues
}

// attemptKey has the number of the claim in it, since a server may claim a job again
// while a stale attempt of it is still winding down.
type attemptKey struct {
	job    store.ID
	claims int
}

func keyOf(j *store.Job) attemptKey { return attemptKey{j.ID, j.Claims} }

func newRoster(c Config, traits store.Traits) *roster {
	return &roster{
		workers: c.Workers, work: wake.New(), changed: wake.New(), quiet: wake.New(),
		attempts: map[attemptKey]*Attempt{}, queues: newQueues(c, traits),
	}
}

// A load is a roster's counts at one moment.
type load struct {
	attempts, running, reserved int
	stopping, hasWork           bool
}

func (l load) taken() int { return l.attempts + l.reserved }

func (r *roster) load() load {
	r.mu.Lock()
	defer r.mu.Unlock()
	return load{len(r.attempts), r.running, r.reserved, r.stopping, len(r.queues.active) > 0}
}

// withQueues calls use under the roster's lock.
func (r *roster) withQueues(use func(*queues)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use(&r.queues)
}

// A reservation is the workers that are set aside for one claim.
type reservation struct {
	self   *identity
	shares []share
	extra  int // It counts those that no outcome of the same exchange frees.
	since  int // It is the queues' clock when it was made.
}

// reserve sets aside up to most workers, counting those that an exchange will free.
func (r *roster) reserve(self *identity, freed, most int) (reservation, []store.Want) {
	r.mu.Lock()
	defer r.mu.Unlock()
	res := reservation{self: self, since: r.queues.clock}
	free := r.workers - len(r.attempts) - r.reserved + freed
	if free <= 0 || r.stopping || r.behind.Load() || r.queues.pausesRead.IsZero() || !self.trusted() {
		return res, nil
	}
	res.shares = r.queues.plan(min(free, most))
	wants, wanted := make([]store.Want, len(res.shares)), 0
	for i, s := range res.shares {
		wants[i], wanted = store.Want{Queue: s.queue.Name, Kinds: s.queue.kinds, N: s.n}, wanted+s.n
	}
	res.extra = max(0, wanted-freed)
	r.reserved += res.extra
	// Another claimer may use the workers that this exchange leaves over.
	if wanted > 0 && len(r.attempts)+r.reserved < r.workers && (wanted == most && freed > 0 || r.queues.strict) {
		r.work.Send()
	}
	return res, wants
}

// reserveOne sets aside a worker for a new job, if that overtakes no job that is known to wait.
func (r *roster) reserveOne(self *identity, queue string) (reservation, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopping || r.behind.Load() || len(r.attempts)+r.reserved >= r.workers {
		return reservation{}, false
	}
	q := r.queues.takeIdle(queue)
	if q == nil {
		return reservation{}, false
	}
	r.reserved++
	return reservation{self: self, shares: []share{{q, 1}}, extra: 1}, true
}

// admit ends a reservation, takes in the attempts that its claim brought, and returns
// those to start. If answered is set, a queue that gave fewer jobs than its share is taken
// to be empty. The caller holds r.mu.
func (r *roster) admit(res reservation, attempts []*Attempt, answered bool, current *identity) (start []*Attempt) {
	r.reserved -= res.extra
	rest := attempts
	for _, s := range res.shares {
		got := 0
		for got < len(rest) && rest[got].Job.Queue == s.queue.Name {
			rest[got].queue = s.queue
			got++
		}
		rest = rest[got:]
		r.queues.settle(s, got, res.since, answered)
	}
	// The process may have been frozen, or told to stop, since it asked.
	mayStart := len(attempts) > 0 && !r.stopping && current == res.self && current.trusted()
	start = attempts[:0]
	for _, a := range attempts {
		r.attempts[keyOf(a.Job)] = a
		if mayStart && a.handler != nil {
			r.running++
			start = append(start, a)
			continue
		}
		a.outcome.Verdict, a.outcome.Reason = lifecycle.Unstarted, "its server handed it back unstarted"
		a.cancel(nil)
		r.queues.release(a.queue, 1)
		r.finished = append(r.finished, a)
		if a.handler == nil {
			r.queues.keep(a.queue, r.queues.clock, func(kind string) bool { return kind != a.Job.Kind })
		}
	}
	return start
}

// exchanged does in one step all that follows from an exchange: it forgets the attempts
// that were recorded, queues those to record again, and admits the new ones.
func (r *roster) exchanged(recorded, again []*Attempt, res reservation, claimed []*Attempt, answered bool, current *identity) (start []*Attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range recorded {
		delete(r.attempts, keyOf(a.Job))
		r.logs.written(a.logBytes)
	}
	r.finished = append(r.finished, again...)
	start = r.admit(res, claimed, answered, current)
	if len(r.finished) > 0 || len(r.queues.active) > 0 && len(res.shares) > 0 {
		r.work.Send()
	}
	r.tellWaiters()
	return start
}

// forget lets go of attempts whose outcomes were recorded outside an exchange.
func (r *roster) forget(recorded []*Attempt) {
	r.exchanged(recorded, nil, reservation{}, nil, false, nil)
}

// finish takes an attempt whose handler has returned.
func (r *roster) finish(a *Attempt) {
	r.mu.Lock()
	r.running--
	r.queues.release(a.queue, 1)
	r.finished = append(r.finished, a)
	r.tellWaiters()
	r.mu.Unlock()
	r.work.Send()
}

// takeFinished takes as many finished attempts as one exchange can record.
func (r *roster) takeFinished(most int) []*Attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := 0
	for bytes := 0; n < min(len(r.finished), most) && bytes < maxExchangeBytes; n++ {
		a := r.finished[n]
		bytes += len(a.outcome.Result.JSON) + len(a.Job.Meta) + a.logBytes
	}
	taken := r.finished[:n:n]
	r.finished = r.finished[n:]
	if len(r.finished) > 0 {
		r.work.Send()
	} else if n > 0 {
		r.finished = make([]*Attempt, 0, n)
	}
	return taken
}

func (r *roster) tellWaiters() {
	if r.stopping {
		r.changed.Send()
	}
	if len(r.attempts) == 0 {
		r.quiet.Send()
	}
}

// snapshot returns the attempts as they are now.
func (r *roster) snapshot() map[attemptKey]*Attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.attempts)
}

// handling returns the attempts whose handlers have begun and not returned.
func (r *roster) handling() []*Attempt {
	all := slices.Collect(maps.Values(r.snapshot()))
	return slices.DeleteFunc(all, func(a *Attempt) bool { return a.handlerState().ctx == nil })
}

// formerIDs returns the IDs, other than the current one, under which the server
// claimed the sole runs that it has.
func (r *roster) formerIDs(current store.ID) (ids []store.ID) {
	for _, a := range r.snapshot() {
		if a.Job.Owner != current && !slices.Contains(ids, a.Job.Owner) && a.isSoleRun() {
			ids = append(ids, a.Job.Owner)
		}
	}
	return ids
}

func (r *roster) cancelWhere(cause error, which func(*Attempt) bool) {
	for _, a := range r.snapshot() {
		if which(a) {
			a.cancel(cause)
		}
	}
}

// stop has the roster start no more handlers.
func (r *roster) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopping = true
}

// await waits, during a stop, until the load is as wanted. It gives up after limit.
func (r *roster) await(limit time.Duration, wanted func(load) bool) bool {
	for expired := time.After(limit); !wanted(r.load()); {
		select {
		case <-r.changed:
		case <-expired:
			return false
		}
	}
	return true
}
