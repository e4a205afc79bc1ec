package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

// Package fixtures moves every kind of job between every two stores. These tests
// are about what can go wrong on the way.

var work = errand.Define[int]("work")

func unheard(string, int) {}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err, class error, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want a refusal (%v) with %q", err, class, text)
	}
}

// filled returns a store with n jobs, a held limit and a schedule.
func filled(t *testing.T, n int) store.Store {
	s := memstore.New()
	client := errand.NewClient(s)
	requests := []errand.Request{work.With(0, errand.Limit("one", 1))}
	for i := 1; i < n; i++ {
		requests = append(requests, work.With(i))
	}
	_, err := client.EnqueueMany(t.Context(), requests)
	check(t, err)
	check(t, client.SetSchedule(t.Context(), errand.Schedule{Name: "yearly", Spec: "@every 9000h", Request: work.With(0)}))
	check(t, work.Publish(t.Context(), client))
	return s
}

func exported(t *testing.T, s store.Store) []byte {
	t.Helper()
	var file bytes.Buffer
	_, err := Export(t.Context(), s, &file, false, unheard)
	check(t, err)
	return file.Bytes()
}

func importInto(t *testing.T, s store.Store, export []byte) error {
	t.Helper()
	file, err := Open(bytes.NewReader(export), unheard)
	check(t, err)
	return file.Import(t.Context(), s, unheard)
}

func newServer(s store.Store, lease time.Duration) *errand.Server {
	server := errand.NewServer(errand.NewClient(s), errand.ServerConfig{Logger: slog.New(slog.DiscardHandler), Lease: lease})
	work.Handle(server, func(context.Context, int) error { return nil })
	return server
}

// A hooked store has commit stand in for Commit, and has a clock that is ahead.
type hooked struct {
	store.Store
	commit func(store.Change) error
	ahead  time.Duration
}

func (s hooked) Commit(ctx context.Context, c store.Change) error {
	if s.commit == nil {
		return s.Store.Commit(ctx, c)
	}
	return s.commit(c)
}

func (s hooked) Now(ctx context.Context) (store.Time, error) {
	now, err := s.Store.Now(ctx)
	return now.Add(s.ahead), err
}

func TestExportRefusesALiveServerButNotADeadOne(t *testing.T) {
	s := filled(t, 3)
	check(t, newServer(s, time.Hour).Start(t.Context()))
	var out bytes.Buffer
	_, err := Export(t.Context(), s, &out, false, unheard)
	wantRefusal(t, err, refusal.ErrState, "a server is running")
	if out.Len() > 0 {
		t.Errorf("it wrote %q", &out)
	}
	exported(t, hooked{Store: s, ahead: 2 * time.Hour})
}

func TestExportNoticesEveryChange(t *testing.T) {
	oldest := func(c *errand.Client) errand.ID {
		jobs, _, err := c.Store().Jobs(t.Context(), store.Filter{Order: store.Oldest}, store.Page{Limit: 1})
		check(t, err)
		return errand.ID(jobs[0].ID)
	}
	for name, change := range map[string]func(*errand.Client) error{
		"an enqueue": func(c *errand.Client) error { _, err := c.Enqueue(t.Context(), work.With(1)); return err },
		"a cancel":   func(c *errand.Client) error { return c.Cancel(t.Context(), oldest(c)) },
		"a delete":   func(c *errand.Client) error { return c.Delete(t.Context(), oldest(c)) },
		"a pause":    func(c *errand.Client) error { return c.PauseSchedule(t.Context(), "yearly") },
		"a server":   func(c *errand.Client) error { return newServer(c.Store(), time.Hour).Start(t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			s, changed := filled(t, 500), false
			var out bytes.Buffer
			_, err := Export(t.Context(), s, &out, false, func(stage string, _ int) {
				if stage == "Exporting" && !changed {
					changed = true
					check(t, change(errand.NewClient(s)))
				}
			})
			wantRefusal(t, err, refusal.ErrState, "changed during the export")
			_, err = Open(bytes.NewReader(out.Bytes()), unheard)
			wantRefusal(t, err, refusal.ErrInvalid, "cut short")
		})
	}
}

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	sound := exported(t, filled(t, 2))
	for i := range len(sound) - 1 { // the last newline carries nothing
		if _, err := Open(bytes.NewReader(sound[:i]), unheard); !errors.Is(err, refusal.ErrInvalid) {
			t.Fatalf("cut at %d of %d bytes: %v", i, len(sound), err)
		}
		// A name in the last line matters only if its value is not zero.
		if i > bytes.LastIndex(sound, []byte(`"failed"`)) && i < bytes.LastIndex(sound, []byte(`"records"`)) {
			continue
		}
		damaged := bytes.Clone(sound)
		damaged[i] ^= 1
		if _, err := Open(bytes.NewReader(damaged), unheard); !errors.Is(err, refusal.ErrInvalid) {
			t.Fatalf("byte %d changed: %v", i, err)
		}
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	sound := string(exported(t, filled(t, 2)))
	for content, want := range map[string]string{
		"":                             "is empty",
		"{}\n":                         "not a file that errand export wrote",
		"SQLite format 3\x00":          "a SQLite file",
		"\x1f\x8b\x08":                 "gzip",
		"\xff\xfe{\x00":                "UTF-16",
		`{"errandExport":2,"a":1}`:     "has format 2",
		sound + sound:                  "goes on after its end",
		strings.Repeat("x", maxLine+1): "longer than any",
		`{"errandExport":1}`:           "cut short after line 1",
	} {
		_, err := Open(strings.NewReader(content), unheard)
		wantRefusal(t, err, refusal.ErrInvalid, want)
	}
	_, err := Open(strings.NewReader(strings.ReplaceAll(sound+"\n", "\n", "\r\n")), unheard)
	check(t, err)
}

func FuzzOpen(f *testing.F) {
	f.Add([]byte("{\"errandExport\":1}\n{\"record\":{\"key\":\"YQ==\"}}\n{\"job\":{}}\n{\"end\":{}}\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		if _, err := Open(bytes.NewReader(content), unheard); err != nil && !errors.Is(err, refusal.ErrInvalid) {
			t.Fatal(err)
		}
	})
}

func TestAnImportResumesAfterAnyWrite(t *testing.T) {
	export := exported(t, filled(t, writeItems+200))
	const writes = 4 // the beginning, two of lines, and the end
	for n := 1; n <= writes; n++ {
		for _, lands := range []bool{false, true} {
			t.Run(fmt.Sprint("write ", n, " lands ", lands), func(t *testing.T) {
				t.Parallel()
				target, sent := memstore.New(), 0
				away := errors.New("the store is away")
				err := importInto(t, hooked{Store: target, commit: func(c store.Change) error {
					sent++
					if sent < n || lands {
						check(t, target.Commit(t.Context(), c))
					}
					if sent == n {
						return away
					}
					return nil
				}}, export)
				if !errors.Is(err, away) {
					t.Fatal(err)
				}
				finished := n == writes && lands
				if begun := n > 1 || lands; begun && !finished {
					wantHalfImported(t, target)
				}
				if err := importInto(t, target, export); finished != errors.Is(err, ErrImported) || !finished && err != nil {
					t.Fatal(err)
				}
				if !bytes.Equal(exported(t, target), export) {
					t.Error("the target differs from the source")
				}
			})
		}
	}
}

func wantHalfImported(t *testing.T, s store.Store) {
	t.Helper()
	const unfinished = "has not finished"
	wantRefusal(t, newServer(s, 0).Start(t.Context()), refusal.ErrState, unfinished)
	_, err := Export(t.Context(), s, new(bytes.Buffer), false, unheard)
	wantRefusal(t, err, refusal.ErrState, unfinished)
	err = errand.NewClient(s).SetSchedule(t.Context(), errand.Schedule{Name: "yearly", Spec: "@every 1h", Request: work.With(0)})
	wantRefusal(t, err, refusal.ErrState, unfinished)
	wantRefusal(t, errand.NewClient(s).Cancel(t.Context(), errand.ID{1}), refusal.ErrState, unfinished)
	_, err = errand.NewClient(s).DeleteWhere(t.Context(), errand.Filter{Kinds: []string{"work"}})
	wantRefusal(t, err, refusal.ErrState, unfinished)
	wantRefusal(t, importInto(t, s, exported(t, filled(t, 1))), refusal.ErrState, "part of another export")
}

func TestARepeatedImportRunsNothingAgain(t *testing.T) {
	export, target := exported(t, filled(t, 3)), memstore.New()
	check(t, importInto(t, target, export))
	check(t, newServer(target, 0).Drain(t.Context()))
	client := errand.NewClient(target)
	_, err := client.DeleteWhere(t.Context(), errand.Filter{Kinds: []string{"work"}})
	check(t, errors.Join(err, client.DeleteSchedule(t.Context(), "yearly")))
	if err := importInto(t, target, export); !errors.Is(err, ErrImported) {
		t.Fatal(err)
	}
}

func TestTheTargetMustBeUnused(t *testing.T) {
	export := exported(t, filled(t, 3))
	wantRefusal(t, importInto(t, filled(t, 1), export), refusal.ErrState, "already has jobs")

	target := memstore.New()
	check(t, errand.NewClient(target).SetSchedule(t.Context(), errand.Schedule{Name: "own", Spec: "@every 1h", Request: work.With(0)}))
	wantRefusal(t, importInto(t, target, export), refusal.ErrState, "already has schedules")

	for key, want := range map[string]string{"script/bundle/a/0": "already has scripts", "later/a": `the record "later/a"`} {
		target = memstore.New()
		check(t, target.Commit(t.Context(), store.Change{PutRecords: []store.Record{{Key: key}}}))
		wantRefusal(t, importInto(t, target, export), refusal.ErrState, want)
	}

	// What a server leaves just by starting is in no import's way, once it is dead.
	target = memstore.New()
	check(t, newServer(target, time.Hour).Start(t.Context()))
	wantRefusal(t, importInto(t, target, export), refusal.ErrState, "a server is running")
	check(t, importInto(t, hooked{Store: target, ahead: 2 * time.Hour}, export))
	if !bytes.Equal(exported(t, target), export) {
		t.Error("the target differs from the source")
	}
}

func TestOthersWriteDuringAnImport(t *testing.T) {
	export := exported(t, filled(t, 3))
	meanwhile := func(write int, other func(store.Store)) (store.Store, error) {
		target, sent := memstore.New(), 0
		return target, importInto(t, hooked{Store: target, commit: func(c store.Change) error {
			sent++
			if sent == write {
				other(target)
			}
			return target.Commit(t.Context(), c)
		}}, export)
	}

	for write := 1; write <= 3; write++ {
		target, err := meanwhile(write, func(s store.Store) { check(t, importInto(t, s, export)) })
		wantRefusal(t, err, refusal.ErrState, "another import")
		if !bytes.Equal(exported(t, target), export) {
			t.Error("two imports at once left something else than one")
		}
	}

	_, err := meanwhile(2, func(s store.Store) {
		check(t, s.Commit(t.Context(), store.Change{PutRecords: []store.Record{{Key: "limit/one"}}}))
	})
	wantRefusal(t, err, refusal.ErrState, "another program wrote")
}

func TestAProducerThatStartsDoesNotSpoilAnImport(t *testing.T) {
	export, target, sent := exported(t, filled(t, 3)), memstore.New(), 0
	check(t, importInto(t, hooked{Store: target, commit: func(c store.Change) error {
		sent++
		if sent == 2 {
			check(t, work.Publish(t.Context(), errand.NewClient(target)))
		}
		return target.Commit(t.Context(), c)
	}}, export))
	if !bytes.Equal(exported(t, target), export) {
		t.Error("the target differs from the source")
	}
}

func TestAnImportOfRecordsStopsAtAFullStore(t *testing.T) {
	source, target := memstore.New(), memstore.New()
	check(t, work.Publish(t.Context(), errand.NewClient(source)))
	export := exported(t, source)
	err := importInto(t, hooked{Store: target, commit: func(c store.Change) error {
		if c.Bulky {
			return store.ErrFull
		}
		return target.Commit(t.Context(), c)
	}}, export)
	if !errors.Is(err, store.ErrFull) || !errors.Is(err, ErrUnfinished) {
		t.Fatal(err)
	}
	check(t, importInto(t, target, export))
}

func TestABundleAfterSmallRecordsIsReadInParts(t *testing.T) {
	const bundle = 300
	s, chunk := memstore.New(), make([]byte, 1<<20)
	var records []store.Record
	for i := range 2 * largestPage {
		records = append(records, store.Record{Key: fmt.Sprint("kind/", i)})
	}
	for i := range bundle {
		records = append(records, store.Record{Key: fmt.Sprint("script/bundle/a/", i), Value: chunk})
	}
	check(t, s.Commit(t.Context(), store.Change{PutRecords: records}))
	read := 0
	check(t, walkRecords(t.Context(), s, func(page []store.Record) error {
		bytes := 0
		for _, r := range page {
			bytes += len(r.Value)
		}
		read += len(page)
		if bytes > 64<<20 {
			t.Errorf("a page has %d MiB", bytes>>20)
		}
		return nil
	}))
	if read != len(records) {
		t.Errorf("read %d records of %d", read, len(records))
	}
}

// A shared store lets a client enqueue as it does inside a PostgreSQL transaction.
type shared struct{ store.Store }

func (s shared) In(store.CallerTx) (store.Store, error) { return s, nil }

func TestTheChildOfAnUnnoticedRepeatKeepsItsParent(t *testing.T) {
	source, target, ctx := shared{memstore.New()}, memstore.New(), t.Context()
	client, keyed := errand.NewClient(source), work.With(1, errand.IdempotencyKey("once"))
	_, err := client.Enqueue(ctx, keyed)
	check(t, errors.Join(err, newServer(source, 0).Drain(ctx)))
	repeat, err := client.In(store.CallerTx{}).Enqueue(ctx, keyed)
	check(t, err)
	child, err := client.Enqueue(ctx, work.With(2, errand.After(repeat)))
	check(t, err)

	check(t, importInto(t, target, exported(t, source)))
	check(t, newServer(target, 0).Drain(ctx))
	_, err = errand.NewClient(target).Wait(ctx, child)
	check(t, err)
}

// A damaged store returns its jobs as a store does whose rows were emptied by hand.
type damaged struct{ store.Store }

func (s damaged) Jobs(ctx context.Context, f store.Filter, p store.Page) ([]store.Job, string, error) {
	jobs, cursor, err := s.Store.Jobs(ctx, f, p)
	for i := range jobs {
		jobs[i].Args, jobs[i].Meta = nil, nil
	}
	return jobs, cursor, err
}

func TestDamagedJobsAndUnknownRecordsMove(t *testing.T) {
	source, target := filled(t, 1), memstore.New()
	unknown := store.Record{Key: "\xff later/\x00", Value: []byte{0, 0xff}, Due: store.EndOfTime - 1}
	check(t, source.Commit(t.Context(), store.Change{PutRecords: []store.Record{unknown}}))
	check(t, importInto(t, target, exported(t, damaged{source})))

	found, err := target.Records(t.Context(), []string{unknown.Key})
	check(t, err)
	if !bytes.Equal(found[0].Value, unknown.Value) || found[0].Due != unknown.Due {
		t.Errorf("got %+v", found[0])
	}
	check(t, newServer(target, 0).Drain(t.Context()))
	page, err := errand.NewClient(target).Find(t.Context(), errand.Filter{States: []errand.State{errand.Failed}, Text: "damaged"})
	check(t, err)
	if len(page.Jobs) != 1 {
		t.Errorf("%d jobs failed as damaged, want 1", len(page.Jobs))
	}
}
