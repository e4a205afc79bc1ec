package errand

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// Option changes how a job is stored, run or kept. Most go on [Define], as a
// kind's defaults, or on [Kind.With], for one job; those that name a time, a
// parent or one job's key go only on With. Where two set the same thing the
// later wins, apart from tags and parents, which add up. The zero Option does nothing.
type Option struct {
	name  string
	scope scope
	err   error
	set   func(*draft)
}

// scope is where an option may be used.
type scope uint8

const (
	onKind scope = 1 << iota
	onJob
	onBatch
	onSchedule

	onRuns   = onKind | onJob | onSchedule
	anywhere = onRuns | onBatch
)

func (s scope) String() string {
	switch s {
	case onKind:
		return "a kind; give it to With, for one job"
	case onBatch:
		return "a batch"
	case onSchedule:
		return "a schedule's job"
	}
	return "one job; give it to Define"
}

const century = 100 * 365 * 24 * time.Hour

func checkRange[T int | int64 | time.Duration](what string, v, least, most T) error {
	if v < least || v > most {
		return fmt.Errorf("%s is %v; it must be from %v to %v", what, v, least, most)
	}
	return nil
}

func checkCount(what string, n int) error { return checkRange(what, n, 1, math.MaxInt32) }

func checkPeriod(what string, d time.Duration) error {
	return checkRange(what, d, time.Microsecond, century)
}

// Alias gives a kind the names that it had before. Its handler also runs the
// jobs stored under them, and a job's keys hold under all its kind's names. It goes
// only on [Define].
func Alias(oldNames ...string) Option {
	var err error
	for _, name := range oldNames {
		err = cmp.Or(err, refusal.CheckName("the name", name))
	}
	return Option{"Alias", onKind, err, func(d *draft) { d.Aliases = append(d.Aliases, oldNames...) }}
}

// Queue puts jobs on a named queue instead of "default". Queues need no set-up.
func Queue(name string) Option {
	err := refusal.CheckName("the name", name)
	if name == "*" {
		err = errors.New(`"*" stands for all queues in a server's settings`)
	}
	return Option{"Queue", anywhere, err, func(d *draft) { d.Queue = name }}
}

// Priority orders jobs within their queue: higher first, and then oldest first.
// The default is 0.
func Priority(n int) Option {
	return Option{"Priority", onRuns, checkRange("n", n, -math.MaxInt32, math.MaxInt32), func(d *draft) { d.Priority = int32(n) }}
}

// Retries sets how often a job is tried again after a failed attempt. The default is 10.
func Retries(n int) Option {
	return Option{"Retries", onRuns, checkRange("n", n, 0, math.MaxInt32-1), func(d *draft) { d.Attempts = n + 1 }}
}

// Backoff sets the wait before a retry: first, then doubling up to most, each
// with a jitter of a tenth. The default grows from 3 s to 2 h over ten retries.
func Backoff(first, most time.Duration) Option {
	err := cmp.Or(checkRange("first", first, 0, century), checkRange("most", most, first, century))
	return Option{"Backoff", onRuns, err, func(d *draft) { d.BackoffFirst, d.BackoffMost = first, max(most, 1) }}
}

// Timeout cancels the context of an attempt that takes longer than d. The worker
// stays taken until the handler returns. The default, and 0, is none.
func Timeout(d time.Duration) Option {
	err := checkRange("d", d, 0, century)
	if d > 0 && d < time.Millisecond {
		err = fmt.Errorf("%s is under 1ms; give it a unit, as in 30*time.Second", d)
	}
	return Option{"Timeout", onRuns, err, func(j *draft) { j.Timeout = d }}
}

// AtMostOnce never starts a job twice: if its attempt fails, snoozes, is
// interrupted or is lost with its server, the job fails. [Client.Requeue] still works.
func AtMostOnce() Option {
	return Option{"AtMostOnce", onRuns, nil, func(d *draft) { d.AtMostOnce, d.retriesLiftOnce = true, false }}
}

// AtMostOnceByDefault is [AtMostOnce] for the jobs of a kind that are given no
// [Retries] of their own. It goes only on [Define].
func AtMostOnceByDefault() Option {
	return Option{"AtMostOnceByDefault", onKind, nil, func(d *draft) { d.AtMostOnce, d.Attempts, d.retriesLiftOnce = true, 1, true }}
}

// Lenient lets a handler run although its arguments have fields that its type
// lacks, as when another team writes them. On [Define] it covers the stored results
// of steps too, and [Client.RequestByName] then takes any JSON.
func Lenient() Option {
	return Option{"Lenient", onRuns, nil, func(d *draft) { d.LenientArgs = true }}
}

// Keep sets how long a job stays after it succeeded, was cancelled or was
// skipped, in place of the servers' [Retention]. A failed job stays until it is deleted.
func Keep(d time.Duration) Option {
	return Option{"Keep", anywhere, checkPeriod("d", d), func(j *draft) { j.Keep = d }}
}

// KeepLast keeps a kind's newest n jobs whatever their age.
func KeepLast(n int) Option {
	return Option{"KeepLast", onKind, checkRange("n", n, 1, 1000), func(d *draft) { d.KeepLast = n }}
}

// Tags labels jobs, for [Filter].
func Tags(tags ...string) Option {
	var err error
	labels := make([]string, len(tags))
	for i, tag := range tags {
		err, labels[i] = cmp.Or(err, refusal.CheckName("a tag", tag)), job.TagLabel+tag
	}
	return Option{"Tags", anywhere, err, func(d *draft) {
		d.Labels = slices.Concat(d.Labels, labels)
		slices.Sort(d.Labels)
		d.Labels = slices.Compact(d.Labels)
	}}
}

// Header attaches a named text, such as a trace's ID, that a handler or
// middleware finds in [Attempt].
func Header(name, value string) Option {
	return Option{"Header", anywhere, refusal.CheckName("the name", name), func(d *draft) {
		d.SetHeader(job.Header{Name: name, Value: value})
	}}
}

// secrets masks more of a job's arguments than its kind does.
func secrets(names []string) Option {
	return Option{"secrets", onRuns, nil, func(d *draft) { d.Secrets = payload.Union(d.Secrets, names) }}
}

// Limit lets at most n jobs with this key run at once across all servers, first
// come first served. With n = 1 it is a mutex. Kinds can share a key; where jobs
// disagree on n, the newest wins. A job that waits to retry gives its slot up.
//
// A job has one limit. Its own replaces its kind's, and a second key is refused.
func Limit(key string, n int) Option { return limit("Limit", key, n, false) }

// LimitInOrder is [Limit] for a job that keeps its slot while it waits to retry,
// so that with n = 1 no later job overtakes it.
func LimitInOrder(key string, n int) Option { return limit("LimitInOrder", key, n, true) }

func limit(name, key string, n int, strict bool) Option {
	return Option{name, onRuns, cmp.Or(refusal.CheckKey("the key", key), checkCount("n", n)), func(d *draft) {
		d.LimitKey, d.LimitN, d.StrictOrder = key, n, strict
	}}
}

// Rate lets at most n attempts with this key start in any window of per, across
// all servers. Kinds can share a key; where jobs disagree, the newest wins.
// A job has one rate, as it has one [Limit].
func Rate(key string, n int, per time.Duration) Option {
	err := cmp.Or(refusal.CheckKey("the key", key), checkCount("n", n), checkPeriod("per", per))
	return Option{"Rate", onRuns, err, func(d *draft) { d.RateKey, d.RateN, d.RatePer = key, n, per }}
}

// OnFailure enqueues a job of the given kind when this one fails for good, in
// the same commit. See also [Client.AddAlert].
func OnFailure(alert *Kind[Alert]) Option {
	return Option{"OnFailure", anywhere, checkAlert(alert), func(d *draft) { d.OnFailure = alert.Name() }}
}

// OnEnd is [OnFailure] for an end of any sort.
func OnEnd(alert *Kind[Alert]) Option {
	return Option{"OnEnd", anywhere, checkAlert(alert), func(d *draft) { d.OnEnd = alert.Name() }}
}

func checkAlert(alert *Kind[Alert]) error {
	if alert == nil {
		return errors.New("the alert's kind is nil")
	}
	return nil
}

// Delay starts a job no sooner than d from now, by the store's clock. For a job
// with parents, d counts from when they let it go.
func Delay(d time.Duration) Option {
	return Option{"Delay", onJob | onBatch, checkRange("d", d, math.MinInt64, century), func(j *draft) {
		j.Delay, j.NotBefore = max(d, 0), 0
	}}
}

// At starts a job no sooner than t, by the store's clock. A time in the past is now.
func At(t time.Time) Option {
	at, err := storeTime(t)
	return Option{"At", onJob | onBatch, err, func(d *draft) { d.Delay, d.NotBefore = 0, at }}
}

// storeTime converts a user's time. One before 1970 is as good as none.
func storeTime(t time.Time) (store.Time, error) {
	switch {
	case t.Year() > 2200:
		return 0, fmt.Errorf("%s is past the limit, the year 2200", t.Format(time.RFC3339))
	case t.Year() < 1970:
		return 0, nil
	}
	return max(0, store.TimeOf(t.Add(time.Microsecond-1))), nil
}

// After makes a job wait until all the given jobs or batches have succeeded. If
// one ends otherwise, the job is Skipped. A job has at most 10,000 parents.
func After(ids ...ID) Option { return after("After", job.OnSuccess, ids) }

// AfterFailure is [After] for parents that have failed for good.
func AfterFailure(ids ...ID) Option { return after("AfterFailure", job.OnFailure, ids) }

// AfterEnd is [After] for parents that have ended in any way.
func AfterEnd(ids ...ID) Option { return after("AfterEnd", job.OnEnd, ids) }

func after(name string, when job.Condition, ids []ID) Option {
	var err error
	parents := make([]job.Parent, len(ids))
	for i, id := range ids {
		parents[i] = (job.Parent{ID: store.ID(id), When: when})
		if id.IsZero() {
			err = errors.New("a parent's ID is zero")
		}
	}
	return Option{name, onJob | onBatch, err, func(d *draft) { d.Parents = append(d.Parents, parents...) }}
}

// InBatch adds a job or a batch to a stored batch that has not ended. A running
// member finds the ID of its own in [Current].
func InBatch(batch ID) Option {
	var err error
	if batch.IsZero() {
		err = errors.New("the batch's ID is zero")
	}
	return Option{"InBatch", onJob | onBatch, err, func(d *draft) { d.Batch, d.Joins = store.ID(batch), true }}
}

// IdempotencyKey makes a call safe to repeat: for 24 h, and for as long as the
// job is unfinished, another with this kind and key stores nothing and returns
// the first one's ID.
func IdempotencyKey(key string) Option {
	return Option{"IdempotencyKey", onJob | onBatch, refusal.CheckKey("the key", key), func(d *draft) { d.IdempotencyKey = key }}
}

// Unique stores nothing while a job with this kind and key is unfinished, and
// returns that job's ID.
func Unique(key string) Option {
	return Option{"Unique", onJob | onSchedule, refusal.CheckKey("the key", key), func(d *draft) { d.UniqueKey, d.UniqueFor = key, 0 }}
}

// UniqueFor is [Unique] with a key that also holds for d after the job's end.
func UniqueFor(key string, d time.Duration) Option {
	err := cmp.Or(refusal.CheckKey("the key", key), checkPeriod("d", d))
	return Option{"UniqueFor", onJob | onSchedule, err, func(j *draft) { j.UniqueKey, j.UniqueFor = key, d }}
}

// Debounce turns a burst of calls with this kind and key into one run, with the
// newest arguments, d after the last call. Calls during the run leave one
// follow-up, which starts after it has ended.
func Debounce(key string, d time.Duration) Option { return debounce("Debounce", key, d, 0, nil) }

// DebounceWithin is [Debounce] with a run no later than longest after the
// burst's first call.
func DebounceWithin(key string, d, longest time.Duration) Option {
	return debounce("DebounceWithin", key, d, longest, checkRange("longest", longest, d, century))
}

func debounce(name, key string, d, longest time.Duration, err error) Option {
	return Option{name, onJob, cmp.Or(refusal.CheckKey("the key", key), checkPeriod("d", d), err), func(j *draft) {
		j.DebounceKey, j.Delay, j.DebounceLongest = key, d, longest
	}}
}

// ReportDuplicate has a successful enqueue set *duplicate to whether another job
// stood in for this one, through [IdempotencyKey], [Unique] or [Debounce].
//
// In a PostgreSQL transaction the job then holds its key until the commit. If
// another transaction keeps holding it, or took it after this one's snapshot, the
// error matches [ErrConflict].
func ReportDuplicate(duplicate *bool) Option {
	return Option{"ReportDuplicate", onJob | onBatch, nil, func(d *draft) { d.duplicate, d.AsksIfDuplicate = duplicate, duplicate != nil }}
}
