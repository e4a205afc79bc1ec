package errand_test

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
			r := newRig(t, "memory:")
			fillWithEverything(r)
			n := r.damage(int(which), func(stored []byte) []byte {
				from := int(at) % (len(stored) + 1)
				return slices.Concat(stored[:from], insert, stored[min(from+int(cut), len(stored)):])
			})
			if n > items {
				t.Fatalf("the seeds reach %d of %d items", items, n)
			}
			r.readEverything()
			r.check(r.ResumeQueue(r.ctx, "paused"))

			ran := make(chan struct{})
			server := r.server(errand.ServerConfig{Retention: errand.Retention{Age: time.Second}})
			handleEverything(server)
			errand.Define[int]("bystander").Handle(server, func(context.Context, int) error {
				close(ran)
				return nil
			})
			defer r.runDespiteDamage(server)()
			time.Sleep(3 * time.Second)
			r.enqueue(errand.Define[int]("bystander").With(0))
			receive(r, ran)
			_, _ = r.Enqueue(r.ctx, sample.With("again", errand.Limit("slot", 1), errand.Rate("rate", 1, time.Second), errand.Unique("key")))
			_, _ = r.DeleteWhere(r.ctx, errand.Filter{States: errand.States()})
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

func fillWithEverything(r *rig) {
	r.check(r.AddAlert(r.ctx, sampleAlert))
	r.check(r.PauseQueue(r.ctx, "paused"))
	r.check(r.SetSchedule(r.ctx, errand.Schedule{Name: "tick", Spec: "@every 1s", Request: sample.With("tick")}))
	r.enqueue(sample.With("fail", errand.IdempotencyKey("key")))
	parent := r.enqueue(sample.With("snooze"))
	server := r.server(errand.ServerConfig{})
	handleEverything(server)
	r.check(server.Drain(r.ctx))

	batch := errand.NewBatch("batch")
	batch.Add(sample.With("", errand.After(batch.Add(sample.With("fail")))))
	_, err := r.EnqueueBatch(r.ctx, batch)
	r.check(err)
	for _, option := range slices.Concat(
		[]errand.Option{errand.After(parent), errand.Unique("key"), errand.Debounce("key", time.Second)},
		slices.Repeat([]errand.Option{errand.Rate("rate", 1, time.Second)}, 2),
		slices.Repeat([]errand.Option{errand.Limit("slot", 1)}, 18), // their line has a second page
	) {
		r.enqueue(sample.With("", option))
	}
}

// damage edits one of the store's records and jobs, and returns how many there are.
func (r *rig) damage(which int, edit func([]byte) []byte) int {
	s := r.Store()
	records, err := s.Scan(r.ctx, "", "\xff", 1000)
	r.check(err)
	jobs, _, err := s.Jobs(r.ctx, store.Query{Order: store.Oldest, Limit: 1000})
	r.check(err)
	n := len(records) + len(jobs)
	which %= n
	if which < len(records) {
		record := records[which]
		record.Value = edit(record.Value)
		r.t.Logf("the record %q is now %q", record.Key, record.Value)
		r.check(s.Commit(r.ctx, store.Change{PutRecords: []store.Record{record}}))
	} else if job := jobs[which-len(records)]; len(edit(job.Meta)) > 0 {
		r.t.Logf("a job's details go from %x to %x", job.Meta, edit(job.Meta))
		job.Meta = edit(job.Meta)
		r.check(s.Commit(r.ctx, store.Change{PutJobs: []store.Job{job}}))
	}
	return n
}

// runDespiteDamage allows the server to end with outcomes that need the damaged record.
func (r *rig) runDespiteDamage(server *errand.Server) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan error)
	go func() { done <- server.Run(ctx) }()
	return func() {
		cancel()
		if err := <-done; err != nil && !strings.Contains(err.Error(), "damaged") {
			r.t.Errorf("Run: %v", err)
		}
	}
}

// readEverything allows errors, apart from in the listing of jobs.
func (r *rig) readEverything() {
	page, err := r.Find(r.ctx, errand.Filter{Limit: 1000})
	r.check(err)
	for _, job := range page.Jobs {
		_, _ = r.Job(r.ctx, job.ID)
		_, _ = r.Log(r.ctx, job.ID, 0)
	}
	_, _ = r.Schedules(r.ctx)
	_, _ = r.Queues(r.ctx)
	_, _ = r.Kinds(r.ctx)
	_, _ = r.Servers(r.ctx)
	_, _ = r.Throughput(r.ctx, time.Time{})
}
