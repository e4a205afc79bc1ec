package errandtest

import (
	"slices"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/store/memstore"
)

// NewClient returns a client on an empty store in memory, until the test's end.
func NewClient(tb testing.TB, middleware ...errand.EnqueueMiddleware) *errand.Client {
	s := memstore.New()
	tb.Cleanup(func() { _ = s.Close() })
	return errand.NewClient(s, middleware...)
}

// Drain runs the server until nothing is due; see [errand.Server.Drain]. A job
// that fails does not fail the test.
func Drain(tb testing.TB, server *errand.Server) {
	tb.Helper()
	check(tb, server.Drain(tb.Context()))
}

// Job is a stored job with its arguments decoded.
type Job[T any] struct {
	*errand.Job
	Args T
}

// Enqueued returns the unfinished jobs of a kind, delayed and waiting ones too,
// in the order in which they were enqueued. On a client from [errand.Client.In]
// it sees what that transaction has enqueued.
func Enqueued[T any](tb testing.TB, client *errand.Client, kind *errand.Kind[T]) []Job[T] {
	tb.Helper()
	var jobs []Job[T]
	filter := errand.Filter{Kinds: []string{kind.Name()}, States: slices.DeleteFunc(errand.States(), errand.State.Final), Limit: 1000}
	for {
		page, err := client.Find(tb.Context(), filter)
		check(tb, err)
		for _, stored := range page.Jobs {
			job := Job[T]{Job: stored}
			check(tb, stored.DecodeArgs(&job.Args))
			jobs = append(jobs, job)
		}
		filter.Cursor = page.Cursor
		if page.Cursor == "" {
			slices.SortFunc(jobs, func(a, b Job[T]) int { return a.ID.Compare(b.ID) })
			return jobs
		}
	}
}

// AssertEnqueued stops the test unless the jobs of [Enqueued] have exactly the
// wanted arguments, in order, compared as JSON. With none wanted there must be
// none. It returns the jobs, for a look at their queue, time or parents.
func AssertEnqueued[T any](tb testing.TB, client *errand.Client, kind *errand.Kind[T], want ...T) []Job[T] {
	tb.Helper()
	jobs := Enqueued(tb, client, kind)
	var gotJSON, wantJSON []string
	for _, job := range jobs {
		gotJSON = append(gotJSON, string(kind.With(job.Args).Args()))
	}
	for _, args := range want {
		wantJSON = append(wantJSON, string(kind.With(args).Args()))
	}
	if !slices.Equal(gotJSON, wantJSON) {
		tb.Fatalf("errandtest: the enqueued jobs of %s are\n\t%v\nwant\n\t%v", kind.Name(), gotJSON, wantJSON)
	}
	return jobs
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("errandtest: %v", err)
	}
}
