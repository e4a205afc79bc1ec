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
	tellStory(t, func(s *story) {
		sent := oldInvoice{"acme", []oldLine{{500}}}
		for _, kind := range []*errand.Kind[newInvoice]{errand.Define[newInvoice]("bill"), errand.Define[newInvoice]("loose", errand.Lenient())} {
			storyHandles(s, kind, func(ctx context.Context, i newInvoice) error {
				s.note(errand.Current(ctx).Kind, i.Customer)
				return nil
			})
		}
		old := errand.Define[oldInvoice]("bill", errand.Backoff(time.Hour, time.Hour))
		renamed := s.enqueue(old.With(sent))
		s.enqueue(old.With(oldInvoice{Customer: "no note"}))
		s.enqueue(old.With(sent, errand.Lenient()))
		s.enqueue(errand.Define[oldInvoice]("loose").With(sent))
		s.works("bill no note", "bill acme", "loose acme")
		s.says(s.is(renamed, errand.Retrying).Error, `"Lines[0].Amount" is unknown`, "Cents")
	})
}

func TestUntypedArgumentsAreCheckedAtTheCall(t *testing.T) {
	tellStory(t, func(s *story) {
		s.check(errand.Define[newInvoice]("bill").Publish(s.ctx, s.Client))
		s.check(errand.Define[newInvoice]("loose", errand.Lenient()).Publish(s.ctx, s.Client))
		s.check(errand.Define[struct{}]("bare").Publish(s.ctx, s.Client))
		byName := func(kind, args string) errand.Request {
			request, err := s.RequestByName(s.ctx, kind, nil)
			s.check(err)
			return request.WithArgs(json.RawMessage(args))
		}
		_, err := s.RequestByName(s.ctx, "bill", json.RawMessage(`{"amount": 1}`))
		s.refuses(err, errand.ErrInvalid, "amount")
		for args, want := range map[string]string{
			`{"amount_cents": 500}`:         `"amount_cents" is unknown`,
			`{"lines": [{"Cents": "500"}]}`: `"Lines[0].Cents" is a string, not an integer`,
			``:                              "none were given",
		} {
			_, err := s.Enqueue(s.ctx, byName("bill", args))
			s.refuses(err, errand.ErrInvalid, want)
			s.refuses(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: "@daily", Request: byName("bill", args)}), errand.ErrInvalid, want)
			s.enqueue(byName("loose", args))
		}
		s.addAll([]errand.Request{byName("bill", `{}`), byName("bill", `{"customer": "acme", "Lines": null}`), byName("bare", "")})
	})
}

func TestAStepsStoredResultIsNotCutDown(t *testing.T) {
	tellStory(t, func(s *story) {
		for _, name := range []string{"strict", "loose"} {
			before := errand.Define[int](name, errand.Retries(1), errand.Backoff(time.Hour, time.Hour))
			s.enqueue(before.With(0))
			storyHandles(s, before, func(ctx context.Context, _ int) error {
				_, err := errand.Step(ctx, "price", func(context.Context) (oldLine, error) { return oldLine{500}, nil })
				return errors.Join(err, errors.New("later"))
			})
		}
		s.works()
		s.jump(2 * time.Hour)
		s.handlers = nil
		for _, after := range []*errand.Kind[int]{errand.Define[int]("strict"), errand.Define[int]("loose", errand.Lenient())} {
			storyHandles(s, after, func(ctx context.Context, _ int) error {
				_, err := errand.Step(ctx, "price", func(context.Context) (struct{ Cents int }, error) { panic("it has run") })
				return err
			})
		}
		s.works()
		s.says(s.find(errand.Filter{Kinds: []string{"strict"}})[0].Error, `step "price"`, `"Amount" is unknown`)
		s.same("the lenient kind's job", s.find(errand.Filter{Kinds: []string{"loose"}})[0].State, errand.Succeeded)
	})
}

func TestAStepWhoseResultCannotBeStoredFailsItsJobAtOnce(t *testing.T) {
	tellStory(t, func(s *story) {
		kind := errand.Define[string]("charge", errand.Backoff(0, 0))
		results := map[string]any{"limit is 1 MiB": strings.Repeat("x", 2<<20), "NaN": math.NaN()}
		storyHandles(s, kind, func(ctx context.Context, name string) error {
			_, err := errand.Step(ctx, "charge", func(context.Context) (any, error) {
				s.note(name)
				return results[name], nil
			})
			return errors.New(fmt.Sprint("a handler need not wrap: ", err))
		})
		for name := range results {
			id := s.enqueue(kind.With(name))
			s.works(name)
			s.says(s.is(id, errand.Failed).Error, `step "charge"`, name)
		}
	})
}

func TestAResultThatCannotBeStoredExactlyFailsItsJobAtOnce(t *testing.T) {
	tellStory(t, func(s *story) {
		kind := errand.Define[int]("hash", errand.Backoff(0, 0))
		storyHandles(s, kind, func(ctx context.Context, _ int) error {
			s.note("ran")
			return errand.SetResult(ctx, "\xff\x01")
		})
		id := s.enqueue(kind.With(0))
		s.works("ran")
		s.says(s.is(id, errand.Failed).Error, "use []byte")
	})
}

type card struct {
	Number string `errand:"secret"`
}

func TestSecretsAreMaskedByValueAndByWhatIsPublishedNow(t *testing.T) {
	const number = "4111111111111111"
	tellStory(t, func(s *story) {
		type untagged struct{ Number string }
		open := errand.Define[map[string]any]("open")
		s.enqueue(open.With(map[string]any{"cards": []any{&card{number}}}))
		s.enqueue(open.With(nil, errand.Debounce("k", time.Hour)))
		s.enqueue(open.With(map[string]any{"card": card{number}}, errand.Debounce("k", time.Hour)))
		early := errand.Define[untagged]("pay").With(untagged{number})
		id := s.enqueue(early)
		s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: "@every 24h", Request: early}))
		storyHandles(s, errand.Define[card]("pay-by-card", errand.Alias("pay")), errand.SetResult[card])
		s.works()

		shown := []json.RawMessage{s.job(id).MaskedArgs(), s.job(id).MaskedResult(), s.ends(id, errand.Succeeded).MaskedArgs(), s.schedule("n").MaskedArgs()}
		for _, job := range s.find(errand.Filter{}) {
			shown = append(shown, job.MaskedArgs())
		}
		for _, text := range shown {
			s.says(string(text), `"Number":"********"`)
		}
		s.same("found by the secret", len(s.find(errand.Filter{Text: number})), 0)
	})
}

func TestDecodeErrorsQuoteNoArgument(t *testing.T) {
	tellStory(t, func(s *story) {
		type payment struct {
			Text  string
			Small int8
			When  time.Time
			Keyed map[int8]bool
		}
		storyHandles(s, errand.Define[payment]("pay"), func(context.Context, payment) error { return nil })
		raw := errand.Define[json.RawMessage]("pay", errand.Retries(0))
		for _, args := range []string{`{"Text": 41111}`, `{"Small": 41111}`, `{"When": "41111"}`, `{"Keyed": {"41111": true}}`, `{"Keyed": {"41111": 1}}`} {
			id := s.enqueue(raw.With(json.RawMessage(args)))
			s.works()
			if text := s.is(id, errand.Failed).Error; strings.Contains(text, "111") {
				s.t.Errorf("%s gave %q", args, text)
			}
		}
	})
}

func TestAtMostOnceDoesNotDependOnTheName(t *testing.T) {
	tellStory(t, func(s *story) {
		for _, name := range []string{"command:charge", "script:charge"} {
			kind := errand.Define[int](name, errand.AtMostOnce())
			s.same("attempts", s.job(s.enqueue(kind.With(0, errand.Tags("a"), errand.Retries(3)))).MaxAttempts, 1)
		}
		kind := errand.Define[int]("run", errand.AtMostOnceByDefault())
		storyHandles(s, kind, func(context.Context, int) error { return errand.Snooze(time.Hour) })
		ids := s.addAll([]errand.Request{kind.With(0, errand.Tags("a")), kind.With(0, errand.Retries(1), errand.AtMostOnce()), kind.With(0, errand.Retries(1))})
		s.works()
		for i, want := range []errand.State{errand.Failed, errand.Failed, errand.Scheduled} {
			s.is(ids[i], want)
		}
	})
}

func TestKeysHoldAcrossARename(t *testing.T) {
	tellStory(t, func(s *story) {
		old, renamed := errand.Define[int]("mail"), errand.Define[int]("send-mail", errand.Alias("mail"))
		storyHandles(s, renamed, func(context.Context, int) error { return nil })
		for i, order := range [][2]*errand.Kind[int]{{old, renamed}, {renamed, old}} {
			key := fmt.Sprint(i)
			for _, option := range []errand.Option{errand.IdempotencyKey(key), errand.Unique(key), errand.Debounce(key, time.Minute)} {
				s.same("the second call's ID", s.enqueue(order[1].With(2, option)), s.enqueue(order[0].With(1, option)))
			}
		}
		s.jump(time.Hour)
		s.works()
		s.same("runs", s.total(errand.Succeeded), 6)
		s.same("keys left", s.records("unique/")+s.records("debounce/"), 0)
	})
}

type pricedLine struct{ N, Price int }

func (l pricedLine) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]int{"N": l.N, "Price": l.Price, "total": l.N * l.Price})
}

func TestAFieldThatATypeComputesIsNotUnknown(t *testing.T) {
	tellStory(t, func(s *story) {
		kind := errand.Define[[]pricedLine]("price", errand.Retries(0))
		storyHandles(s, kind, func(context.Context, []pricedLine) error { return nil })
		own := s.enqueue(kind.With([]pricedLine{{2, 3}}))
		renamed := s.enqueue(kind.With(nil).WithArgs(json.RawMessage(`[{"Count": 2, "total": 6}]`)))
		s.works()
		s.is(own, errand.Succeeded)
		s.says(s.is(renamed, errand.Failed).Error, `"[0].Count" is unknown`)
	})
}

func TestAServerThatComesAndGoesLeavesTheLiveOnesKind(t *testing.T) {
	tellInBubble(t, func(s *story) {
		type untagged struct{ Number, Old string }
		old := errand.Define[untagged]("pay", errand.Queue("old"))
		id := s.enqueue(old.With(untagged{Number: "4111"}))
		oldServer := s.server(errand.ServerConfig{})
		old.Handle(oldServer, errand.SetResult[untagged])
		s.check(oldServer.Drain(s.ctx))

		storyHandles(s, errand.Define[card]("pay", errand.Queue("new")), errand.SetResult[card])
		s.serve(errand.ServerConfig{Lease: 10 * time.Second})
		stop := s.run(oldServer)
		job := s.job(id)
		s.same("while the old one runs", strings.Count(string(job.MaskedArgs())+string(job.MaskedResult()), "********"), 2)
		stop()
		time.Sleep(6 * time.Second)
		request, err := s.RequestByName(s.ctx, "pay", json.RawMessage(`{}`))
		s.check(err)
		s.same("the queue once it has gone", s.job(s.enqueue(request)).Queue, "new")
	})
}
