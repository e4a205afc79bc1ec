package systemtest

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
)

// FuzzStoredData edits one record, or one job's details, of a store that holds
// every sort of them. Nothing may then panic or spin, and a job that has nothing
// to do with the damage must still run.
func FuzzStoredData(f *testing.F) {
	const items = 64 // at least as many as the store holds
	for which := range uint8(items) {
		f.Add(which, uint16(0), uint16(9999), []byte("null"))
		f.Add(which, uint16(which%7+2), uint16(1), []byte{0xff, 0x7f})
	}
	f.Fuzz(func(t *testing.T, which uint8, at, cut uint16, insert []byte) {
		synctest.Test(t, func(t *testing.T) {
			r := newStory(t, "memory:")
			fillWithEverything(r)
			n := r.damage(int(which), func(stored []byte) []byte {
				from := int(at) % (len(stored) + 1)
				return slices.Concat(stored[:from], insert, stored[min(from+int(cut), len(stored)):])
			})
			if n > items {
				t.Fatalf("the seeds reach %d of %d items", items, n)
			}
			r.readEverything()
			r.Check(r.ResumeQueue(r.Ctx, "paused"))

			ran := make(chan struct{})
			server := r.BareServer(errand.ServerConfig{Retention: errand.Retention{Age: time.Second}})
			handleEverything(server)
			errand.Define[int]("bystander").Handle(server, func(context.Context, int) error {
				close(ran)
				return nil
			})
			defer r.runDespiteDamage(server)()
			time.Sleep(3 * time.Second)
			r.MustEnqueue(errand.Define[int]("bystander").With(0))
			receive(r, ran)
			_, _ = r.Enqueue(r.Ctx, sample.With("again", errand.Limit("slot", 1), errand.Rate("rate", 1, time.Second), errand.Unique("key")))
			_, _ = r.DeleteWhere(r.Ctx, errand.Filter{States: errand.States()})
		})
	})
}

var (
	sample      = errand.Define[string]("sample", errand.Retries(0))
	sampleAlert = errand.Define[errand.Alert]("sample-alert")
)

func handleEverything(server *errand.Server) {
	sampleAlert.Handle(server, func(context.Context, errand.Alert) error { return nil })
	sample.Handle(server, func(ctx context.Context, what string) error {
		switch what {
		case "fail":
			return errors.New("no luck")
		case "snooze":
			errand.Logger(ctx).Log(ctx, slog.LevelInfo, strings.Repeat("log ", 300))
			return errors.Join(errand.DoStep(ctx, "step", func(context.Context) error { return nil }), errand.Snooze(time.Second))
		}
		return nil
	})
}

func fillWithEverything(r *story) {
	r.Check(r.AddAlert(r.Ctx, sampleAlert))
	r.Check(r.PauseQueue(r.Ctx, "paused"))
	r.Check(r.SetSchedule(r.Ctx, errand.Schedule{Name: "tick", Spec: "@every 1s", Request: sample.With("tick")}))
	r.MustEnqueue(sample.With("fail", errand.IdempotencyKey("key")))
	parent := r.MustEnqueue(sample.With("snooze"))
	server := r.BareServer(errand.ServerConfig{})
	handleEverything(server)
	r.Check(server.Drain(r.Ctx))

	batch := errand.NewBatch("batch")
	batch.Add(sample.With("", errand.After(batch.Add(sample.With("fail")))))
	_, err := r.EnqueueBatch(r.Ctx, batch)
	r.Check(err)
	for _, option := range slices.Concat(
		[]errand.Option{errand.After(parent), errand.Unique("key"), errand.Debounce("key", time.Second)},
		slices.Repeat([]errand.Option{errand.Rate("rate", 1, time.Second)}, 2),
		slices.Repeat([]errand.Option{errand.Limit("slot", 1)}, 18), // their line has a second page
	) {
		r.MustEnqueue(sample.With("", option))
	}
}

// damage edits one of the store's records and jobs, and returns how many there are.
func (r *story) damage(which int, edit func([]byte) []byte) int {
	s := r.Store()
	records, err := s.Scan(r.Ctx, "", "\xff", 1000)
	r.Check(err)
	jobs, _, err := s.Jobs(r.Ctx, store.Filter{Order: store.Oldest}, store.Page{Limit: 1000})
	r.Check(err)
	n := len(records) + len(jobs)
	which %= n
	if which < len(records) {
		record := records[which]
		record.Value = edit(record.Value)
		r.T.Logf("the record %q is now %q", record.Key, record.Value)
		r.Check(s.Commit(r.Ctx, store.Change{PutRecords: []store.Record{record}}))
	} else if job := jobs[which-len(records)]; len(edit(job.Meta)) > 0 {
		r.T.Logf("a job's details go from %x to %x", job.Meta, edit(job.Meta))
		job.Meta = edit(job.Meta)
		r.Check(s.Commit(r.Ctx, store.Change{PutJobs: []store.Job{job}}))
	}
	return n
}

// runDespiteDamage allows the server to end with outcomes that need the damaged record.
func (r *story) runDespiteDamage(server *errand.Server) (stop func()) {
	ctx, cancel := context.WithCancel(r.Ctx)
	done := make(chan error)
	go func() { done <- server.Run(ctx) }()
	return func() {
		cancel()
		if err := <-done; err != nil && !strings.Contains(err.Error(), "damaged") {
			r.T.Errorf("Run: %v", err)
		}
	}
}

// readEverything allows errors, apart from in the listing of jobs.
func (r *story) readEverything() {
	page, err := r.Find(r.Ctx, errand.Filter{Limit: 1000})
	r.Check(err)
	for _, job := range page.Jobs {
		_, _ = r.Job(r.Ctx, job.ID)
		_, _ = r.Log(r.Ctx, job.ID, 0)
	}
	_, _ = r.Schedules(r.Ctx)
	_, _ = r.Queues(r.Ctx)
	_, _ = r.Kinds(r.Ctx)
	_, _ = r.Servers(r.Ctx)
	_, _ = r.Throughput(r.Ctx, time.Time{})
}
