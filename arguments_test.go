package errand_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

type (
	oldLine    struct{ Amount int }
	oldInvoice struct {
		Customer string
		Lines    []oldLine
	}
	newInvoice struct {
		Customer, Note string
		Lines          []struct{ Cents int }
	}
)

func TestAFieldThatTheTypeLacksFailsTheAttempt(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		sent := oldInvoice{"acme", []oldLine{{500}}}
		for _, kind := range []*errand.Kind[newInvoice]{errand.Define[newInvoice]("bill"), errand.Define[newInvoice]("loose", errand.Lenient())} {
			testrig.Handle(s, kind, func(ctx context.Context, i newInvoice) error {
				s.Note(errand.Current(ctx).Kind, i.Customer)
				return nil
			})
		}
		old := errand.Define[oldInvoice]("bill", errand.Backoff(time.Hour, time.Hour))
		renamed := s.MustEnqueue(old.With(sent))
		s.MustEnqueue(old.With(oldInvoice{Customer: "no note"}))
		s.MustEnqueue(old.With(sent, errand.Lenient()))
		s.MustEnqueue(errand.Define[oldInvoice]("loose").With(sent))
		s.Works("bill no note", "bill acme", "loose acme")
		s.Says(s.Is(renamed, errand.Retrying).Error, `"Lines[0].Amount" is unknown`, "Cents")
	})
}

func TestUntypedArgumentsAreCheckedAtTheCall(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		s.Check(errand.Define[newInvoice]("bill").Publish(s.Ctx, s.Client))
		s.Check(errand.Define[newInvoice]("loose", errand.Lenient()).Publish(s.Ctx, s.Client))
		s.Check(errand.Define[struct{}]("bare").Publish(s.Ctx, s.Client))
		byName := func(kind, args string) errand.Request {
			request, err := s.RequestByName(s.Ctx, kind, nil)
			s.Check(err)
			return request.WithArgs(json.RawMessage(args))
		}
		_, err := s.RequestByName(s.Ctx, "bill", json.RawMessage(`{"amount": 1}`))
		s.Refuses(err, errand.ErrInvalid, "amount")
		for args, want := range map[string]string{
			`{"amount_cents": 500}`:         `"amount_cents" is unknown`,
			`{"lines": [{"Cents": "500"}]}`: `"Lines[0].Cents" is a string, not an integer`,
			``:                              "none were given",
		} {
			_, err := s.Enqueue(s.Ctx, byName("bill", args))
			s.Refuses(err, errand.ErrInvalid, want)
			s.Refuses(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "@daily", Request: byName("bill", args)}), errand.ErrInvalid, want)
			s.MustEnqueue(byName("loose", args))
		}
		s.AddAll([]errand.Request{byName("bill", `{}`), byName("bill", `{"customer": "acme", "Lines": null}`), byName("bare", "")})
	})
}

func TestAStepsStoredResultIsNotCutDown(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		for _, name := range []string{"strict", "loose"} {
			before := errand.Define[int](name, errand.Retries(1), errand.Backoff(time.Hour, time.Hour))
			s.MustEnqueue(before.With(0))
			testrig.Handle(s, before, func(ctx context.Context, _ int) error {
				_, err := errand.Step(ctx, "price", func(context.Context) (oldLine, error) { return oldLine{500}, nil })
				return errors.Join(err, errors.New("later"))
			})
		}
		s.Works()
		s.Jump(2 * time.Hour)
		s.Handlers = nil
		for _, after := range []*errand.Kind[int]{errand.Define[int]("strict"), errand.Define[int]("loose", errand.Lenient())} {
			testrig.Handle(s, after, func(ctx context.Context, _ int) error {
				_, err := errand.Step(ctx, "price", func(context.Context) (struct{ Cents int }, error) { panic("it has run") })
				return err
			})
		}
		s.Works()
		s.Says(s.FindAll(errand.Filter{Kinds: []string{"strict"}})[0].Error, `step "price"`, `"Amount" is unknown`)
		s.Same("the lenient kind's job", s.FindAll(errand.Filter{Kinds: []string{"loose"}})[0].State, errand.Succeeded)
	})
}

func TestAStepWhoseResultCannotBeStoredFailsItsJobAtOnce(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		kind := errand.Define[string]("charge", errand.Backoff(0, 0))
		results := map[string]any{"limit is 1 MiB": strings.Repeat("x", 2<<20), "NaN": math.NaN()}
		testrig.Handle(s, kind, func(ctx context.Context, name string) error {
			_, err := errand.Step(ctx, "charge", func(context.Context) (any, error) {
				s.Note(name)
				return results[name], nil
			})
			return errors.New(fmt.Sprint("a handler need not wrap: ", err))
		})
		for name := range results {
			id := s.MustEnqueue(kind.With(name))
			s.Works(name)
			s.Says(s.Is(id, errand.Failed).Error, `step "charge"`, name)
		}
	})
}

func TestAResultThatCannotBeStoredExactlyFailsItsJobAtOnce(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		kind := errand.Define[int]("hash", errand.Backoff(0, 0))
		testrig.Handle(s, kind, func(ctx context.Context, _ int) error {
			s.Note("ran")
			return errand.SetResult(ctx, "\xff\x01")
		})
		id := s.MustEnqueue(kind.With(0))
		s.Works("ran")
		s.Says(s.Is(id, errand.Failed).Error, "use []byte")
	})
}

type card struct {
	Number string `errand:"secret"`
}

func TestSecretsAreMaskedByValueAndByWhatIsPublishedNow(t *testing.T) {
	const number = "4111111111111111"
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		type untagged struct{ Number string }
		open := errand.Define[map[string]any]("open")
		s.MustEnqueue(open.With(map[string]any{"cards": []any{&card{number}}}))
		s.MustEnqueue(open.With(nil, errand.Debounce("k", time.Hour)))
		s.MustEnqueue(open.With(map[string]any{"card": card{number}}, errand.Debounce("k", time.Hour)))
		early := errand.Define[untagged]("pay").With(untagged{number})
		id := s.MustEnqueue(early)
		s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "@every 24h", Request: early}))
		testrig.Handle(s, errand.Define[card]("pay-by-card", errand.Alias("pay")), errand.SetResult[card])
		s.Works()

		shown := []json.RawMessage{s.MustJob(id).MaskedArgs(), s.MustJob(id).MaskedResult(), s.Ends(id, errand.Succeeded).MaskedArgs(), s.MustSchedule("n").MaskedArgs()}
		for _, job := range s.FindAll(errand.Filter{}) {
			shown = append(shown, job.MaskedArgs())
		}
		for _, text := range shown {
			s.Says(string(text), `"Number":"********"`)
		}
		s.Same("found by the secret", len(s.FindAll(errand.Filter{Text: number})), 0)
	})
}

func TestDecodeErrorsQuoteNoArgument(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		type payment struct {
			Text  string
			Small int8
			When  time.Time
			Keyed map[int8]bool
		}
		testrig.Handle(s, errand.Define[payment]("pay"), func(context.Context, payment) error { return nil })
		raw := errand.Define[json.RawMessage]("pay", errand.Retries(0))
		for _, args := range []string{`{"Text": 41111}`, `{"Small": 41111}`, `{"When": "41111"}`, `{"Keyed": {"41111": true}}`, `{"Keyed": {"41111": 1}}`} {
			id := s.MustEnqueue(raw.With(json.RawMessage(args)))
			s.Works()
			if text := s.Is(id, errand.Failed).Error; strings.Contains(text, "111") {
				s.T.Errorf("%s gave %q", args, text)
			}
		}
	})
}

func TestAtMostOnceDoesNotDependOnTheName(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		for _, name := range []string{"command:charge", "script:charge"} {
			kind := errand.Define[int](name, errand.AtMostOnce())
			s.Same("attempts", s.MustJob(s.MustEnqueue(kind.With(0, errand.Tags("a"), errand.Retries(3)))).MaxAttempts, 1)
		}
		kind := errand.Define[int]("run", errand.AtMostOnceByDefault())
		testrig.Handle(s, kind, func(context.Context, int) error { return errand.Snooze(time.Hour) })
		ids := s.AddAll([]errand.Request{kind.With(0, errand.Tags("a")), kind.With(0, errand.Retries(1), errand.AtMostOnce()), kind.With(0, errand.Retries(1))})
		s.Works()
		for i, want := range []errand.State{errand.Failed, errand.Failed, errand.Scheduled} {
			s.Is(ids[i], want)
		}
	})
}

type pricedLine struct{ N, Price int }

func (l pricedLine) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]int{"N": l.N, "Price": l.Price, "total": l.N * l.Price})
}

func TestAFieldThatATypeComputesIsNotUnknown(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		kind := errand.Define[[]pricedLine]("price", errand.Retries(0))
		testrig.Handle(s, kind, func(context.Context, []pricedLine) error { return nil })
		own := s.MustEnqueue(kind.With([]pricedLine{{2, 3}}))
		renamed := s.MustEnqueue(kind.With(nil).WithArgs(json.RawMessage(`[{"Count": 2, "total": 6}]`)))
		s.Works()
		s.Is(own, errand.Succeeded)
		s.Says(s.Is(renamed, errand.Failed).Error, `"[0].Count" is unknown`)
	})
}
