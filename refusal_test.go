package errand_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/store"
)

func TestABadRequestIsRefusedAndNothingIsStored(t *testing.T) {
	long := strings.Repeat("n", 201)
	var tags []string
	for i := range 101 {
		tags = append(tags, fmt.Sprint(i))
	}
	parents := make([]errand.ID, 10_001)
	for i := range parents {
		parents[i] = errand.ID{1, byte(i), byte(i >> 8)}
	}
	bad := map[string]errand.Request{
		"the request is empty":        {},
		"unsupported value: NaN":      errand.Define[float64]("f").With(math.NaN()),
		"unsupported type: chan":      errand.Define[chan int]("c").With(nil),
		"not UTF-8":                   chore.With("\xff"),
		"the limit is 1 MiB":          chore.With(strings.Repeat("x", 1<<20-1)),
		"Queue: the name has 201":     chore.With("", errand.Queue(long)),
		"stands for all queues":       chore.With("", errand.Queue("*")),
		"Tags: a tag is empty":        chore.With("", errand.Tags("")),
		"101 tags":                    chore.With("", errand.Tags(tags...)),
		"the limit is 64 KiB":         chore.With("", errand.Header("h", strings.Repeat("x", 64<<10))),
		"IdempotencyKey: the key has": chore.With("", errand.IdempotencyKey(long)),
		"the year 2200":               chore.With("", errand.At(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))),
		"Delay: d is":                 chore.With("", errand.Delay(math.MaxInt64)),
		"Timeout: d is -1s":           chore.With("", errand.Timeout(-time.Second)),
		"Backoff: most is":            chore.With("", errand.Backoff(time.Hour, time.Second)),
		"Keep: d is 0s":               chore.With("", errand.Keep(0)),
		"give it to Define":           chore.With("", errand.Alias("old")),
		"a parent's ID is zero":       chore.With("", errand.After(errand.ID{})),
		"under two conditions":        chore.With("", errand.After(parents[0]), errand.AfterEnd(parents[0])),
		"the limit is 10,000":         chore.With("", errand.After(parents...)),
	}
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		for want, request := range bad {
			_, err := s.EnqueueMany(s.Ctx, []errand.Request{chore.With("fine"), request})
			s.Refuses(err, errand.ErrInvalid, want, "request 2 of 2")
		}
		_, err := s.EnqueueMany(s.Ctx, []errand.Request{chore.With("fine"), chore.With("", errand.After(parents[0]))})
		s.Refuses(err, errand.ErrNotFound, "no parent job "+parents[0].String())
		_, err = s.In(store.CallerTx{Handle: "of another store"}).Enqueue(s.Ctx, chore.With(""))
		s.Refuses(err, errand.ErrInvalid, "transaction")
		over, cancel := context.WithCancel(s.Ctx)
		cancel()
		_, err = s.Enqueue(over, chore.With(""))
		s.Refuses(err, context.Canceled)
		s.Same("the IDs of no requests", len(s.AddAll(nil)), 0)
		s.Same("jobs stored", s.Total(), 0)
	})
}

func TestOverAMillionJobsInOneCallAreRefused(t *testing.T) {
	s := testrig.New(t, "memory:")
	_, err := s.EnqueueMany(s.Ctx, make([]errand.Request, 1_000_001))
	s.Refuses(err, errand.ErrInvalid, "the limit is 1,000,000")
}

func TestBadKeysLimitsAndRatesAreRefused(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		for why, options := range map[string][]errand.Option{
			"the key is empty": {
				errand.Unique(""), errand.UniqueFor("", time.Hour), errand.Debounce("", time.Hour), errand.IdempotencyKey(""),
				errand.Limit("", 1), errand.LimitInOrder("", 1), errand.Rate("", 1, time.Hour),
			},
			"n is 0":     {errand.Limit("k", 0), errand.LimitInOrder("k", 0), errand.Rate("k", 0, time.Hour)},
			"n is -1":    {errand.Limit("k", -1), errand.Rate("k", -1, time.Hour)},
			"per is 0s":  {errand.Rate("k", 1, 0)},
			"d is 0s":    {errand.Debounce("k", 0), errand.UniqueFor("k", 0)},
			"longest is": {errand.DebounceWithin("k", time.Hour, time.Minute)},
		} {
			for _, option := range options {
				_, err := s.EnqueueMany(s.Ctx, []errand.Request{chore.With("sound"), chore.With("bad", option)})
				s.Refuses(err, errand.ErrInvalid, why)
			}
		}
		s.Same("jobs stored", s.Total(), 0)
	})
}

func TestABadBatchIsRefusedAndNothingIsStored(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		refused := func(class error, why string, spoil func(b *errand.Batch)) {
			s.T.Helper()
			b := errand.NewBatch("import")
			b.Add(chore.With("sound"))
			spoil(b)
			_, err := s.EnqueueBatch(s.Ctx, b)
			s.Refuses(err, class, why)
		}
		refused(errand.ErrInvalid, "Unique", func(b *errand.Batch) { b.Add(chore.With("", errand.Unique("k"))) })
		refused(errand.ErrInvalid, "Debounce", func(b *errand.Batch) { b.Add(chore.With("", errand.Debounce("k", 1e9))) })
		refused(errand.ErrInvalid, "cycle", func(b *errand.Batch) { b.Add(chore.With("", errand.After(b.ID()))) })
		refused(errand.ErrInvalid, "cycle", func(b *errand.Batch) { b.AddBatch(b) })
		refused(errand.ErrInvalid, "cycle", func(b *errand.Batch) {
			inner := errand.NewBatch("import")
			inner.Add(chore.With("", errand.AfterEnd(b.Add(chore.With("", errand.After(inner.ID()))))))
			b.AddBatch(inner)
		})
		refused(errand.ErrNotFound, "parent", func(b *errand.Batch) { b.Add(chore.With("", errand.After(errand.ID{9}))) })
		s.Same("jobs stored", s.Total(), 0)
	})
}

func TestABadScheduleIsRefused(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		for want, spoil := range map[string]func(*errand.Schedule){
			"name is empty":            func(c *errand.Schedule) { c.Name = "" },
			"61":                       func(c *errand.Schedule) { c.Spec = "61 * * * *" },
			"hangfire:":                func(c *errand.Schedule) { c.Spec = "0 0 1 * MON" },
			`zone "Mars/Olympus"`:      func(c *errand.Schedule) { c.Zone = "Mars/Olympus" },
			"from server to server":    func(c *errand.Schedule) { c.Zone = "Local" },
			"ends before it starts":    func(c *errand.Schedule) { c.Start, c.End = time.Now(), time.Now().Add(-time.Hour) },
			"Missed is 1001":           func(c *errand.Schedule) { c.Missed = 1001 },
			"Overlap is 9":             func(c *errand.Schedule) { c.Overlap = 9 },
			"the request is empty":     func(c *errand.Schedule) { c.Request = errand.Request{} },
			"not for a schedule's job": func(c *errand.Schedule) { c.Request = chore.With("", errand.IdempotencyKey("k")) },
		} {
			schedule := errand.Schedule{Name: "n", Spec: "@every 1h", Request: chore.With("")}
			spoil(&schedule)
			s.Refuses(s.SetSchedule(s.Ctx, schedule), errand.ErrInvalid, want)
		}
		_, read := s.Schedule(s.Ctx, "n")
		_, triggered := s.Trigger(s.Ctx, "n")
		for _, err := range []error{read, triggered, s.PauseSchedule(s.Ctx, "n"), s.ResumeSchedule(s.Ctx, "n"), s.DeleteSchedule(s.Ctx, "n")} {
			s.Refuses(err, errand.ErrNotFound, `no schedule "n"`)
		}
	})
}

func TestABadServerConfigIsAnErrorFromRun(t *testing.T) {
	s := testrig.New(t, "memory:")
	hourly := errand.Schedule{Name: "n", Spec: "@every 1h", Request: chore.With("")}
	for want, config := range map[string]errand.ServerConfig{
		"Workers is -1":       {Workers: -1},
		"Lease is 1ms":        {Lease: time.Millisecond},
		"StopGrace is -1s":    {StopGrace: -time.Second},
		"Retention.Age is":    {Retention: errand.Retention{Age: -1}},
		`"q" is listed twice`: {Queues: []errand.QueueConfig{{Name: "q"}, {Name: "q"}}},
		"Weight is -1":        {Queues: []errand.QueueConfig{{Name: "q", Weight: -1}}},
		"declared twice":      {Schedules: []errand.Schedule{hourly, hourly}},
		`schedule "bad"`:      {Schedules: []errand.Schedule{hourly, {Name: "bad", Spec: "never", Request: chore.With("")}}},
	} {
		s.Refuses(s.BareServer(config).Run(s.Ctx), errand.ErrInvalid, want)
	}
	s.Same("records stored", s.Records("s"), 0)
}
