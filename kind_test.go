package errand_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
)

func TestWiringMistakesPanic(t *testing.T) {
	type hidden struct{ _ int }
	nothing := func(context.Context, string) error { return nil }
	handleBoth := func(second *errand.Kind[string]) {
		server := errand.NewServer(nil, errand.ServerConfig{})
		chore.Handle(server, nothing)
		second.Handle(server, nothing)
	}
	for want, wire := range map[string]func(){
		"is empty":                         func() { errand.Define[int]("") },
		"limit is 200 bytes":               func() { errand.Define[int](strings.Repeat("k", 201)) },
		"control character":                func() { errand.Define[int]("a\nb") },
		"no exported field":                func() { errand.Define[hidden]("k") },
		"Delay is not for a kind":          func() { errand.Define[int]("k", errand.Delay(1)) },
		"At is not for a kind":             func() { errand.Define[int]("k", errand.At(time.Now())) },
		"After is not for a kind":          func() { errand.Define[int]("k", errand.After(errand.ID{1})) },
		"IdempotencyKey is not for a kind": func() { errand.Define[int]("k", errand.IdempotencyKey("x")) },
		"Unique is not for a kind":         func() { errand.Define[int]("k", errand.Unique("x")) },
		"Debounce is not for a kind":       func() { errand.Define[int]("k", errand.Debounce("x", time.Second)) },
		"Retries: n is -1":                 func() { errand.Define[int]("k", errand.Retries(-1)) },
		"the alert's kind is nil":          func() { errand.Define[int]("k", errand.OnFailure(nil)) },
		"nil handler":                      func() { chore.Handle(errand.NewServer(nil, errand.ServerConfig{}), nil) },
		"already has a handler":            func() { handleBoth(chore) },
		`a handler for kind "chore"`:       func() { handleBoth(errand.Define[string]("task", errand.Alias("chore"))) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic is %q, want %q", got, want)
				}
			}()
			wire()
		}()
	}
}

func TestAnAliasRunsJobsOfTheOldName(t *testing.T) {
	tellStory(t, func(s *story) {
		s.enqueue(errand.Define[string]("mail").With("old"))
		stranger := s.enqueue(errand.Define[string]("stranger").With("?"))
		renamed := errand.Define[string]("send-mail", errand.Alias("mail"))
		storyHandles(s, renamed, func(ctx context.Context, text string) error {
			s.note(errand.Current(ctx).Kind, text)
			return nil
		})
		s.enqueue(renamed.With("new"))
		s.works("mail old", "send-mail new")
		s.says(s.is(stranger, errand.Enqueued).WaitingFor, "a server that handles stranger")

		request, err := s.RequestByName(s.ctx, "mail", json.RawMessage(`"x"`))
		s.check(err)
		s.same("the kind of a request by the old name", request.Kind(), "send-mail")
		kinds, err := s.Kinds(s.ctx)
		s.check(err)
		s.same("kinds", kinds, []string{"chore", "send-mail"})
	})
}

type tenantArgs struct {
	Tenant string
	Token  string `json:"token" errand:"secret"`
}

func (a tenantArgs) JobOptions() []errand.Option {
	return []errand.Option{errand.Queue(a.Tenant), errand.Priority(2), errand.Tags(a.Tenant)}
}

func TestOptionsOfKindArgumentsAndJobStack(t *testing.T) {
	tellStory(t, func(s *story) {
		defaults := []errand.Option{errand.Queue("q"), errand.Priority(1), errand.Retries(4), errand.Tags("kind")}
		kind, byPointer := errand.Define[tenantArgs]("tenant", defaults...), errand.Define[*tenantArgs]("pointer", defaults...)
		s.check(kind.Publish(s.ctx, s.Client))
		byName, err := s.RequestByName(s.ctx, "tenant", json.RawMessage{}, errand.Tags("cli"))
		s.check(err)
		s.same("empty arguments", string(byName.Args()), "null")
		for want, request := range map[string]errand.Request{
			"acme 3 5 [acme job kind]": kind.With(tenantArgs{Tenant: "acme"}, errand.Priority(3), errand.Tags("job", "kind")),
			"beta 2 5 [beta kind]":     byPointer.With(&tenantArgs{Tenant: "beta"}),
			"q 1 5 [kind]":             byPointer.With(nil),
			"q 1 5 [cli kind]":         byName.WithArgs(json.RawMessage("{}")),
			"default 0 11 []":          chore.With("", errand.Option{}),
		} {
			job := s.job(s.enqueue(request))
			s.same("queue, priority, attempts and tags", fmt.Sprintf("%s %d %d %v", job.Queue, job.Priority, job.MaxAttempts, job.Tags), want)
		}
		_, err = s.RequestByName(s.ctx, "unheard-of", nil)
		s.refuses(err, errand.ErrNotFound, "unheard-of")
		_, err = s.RequestByName(s.ctx, "tenant", json.RawMessage(`{"a":`))
		s.refuses(err, errand.ErrInvalid, "not JSON")
	})
}

func TestSecretsAreMaskedAndCannotBeSearched(t *testing.T) {
	tellStory(t, func(s *story) {
		kind := errand.Define[tenantArgs]("tenant")
		storyHandles(s, kind, func(_ context.Context, a tenantArgs) error {
			s.note(a.Token)
			return nil
		})
		request := kind.With(tenantArgs{"acme", "hunter2"})
		id := s.enqueue(request)
		s.works("hunter2")
		byName, err := s.RequestByName(s.ctx, "tenant", request.Args())
		s.check(err)
		s.check(s.SetSchedule(s.ctx, errand.Schedule{Name: "n", Spec: "@every 24h", Request: request}))
		const masked = `{"Tenant":"acme","token":"********"}`
		for _, id := range []errand.ID{id, s.requeue(id), s.enqueue(byName)} {
			s.same("masked arguments", string(s.job(id).MaskedArgs()), masked)
		}
		s.same("a schedule's", string(s.schedule("n").MaskedArgs()), masked)
		s.same("found by the secret", len(s.find(errand.Filter{Text: "hunter"})), 0)
		s.same("found by the rest", len(s.find(errand.Filter{Text: "acme"})), 3)
	})
}

func TestArgumentsAndResultsComeBackExactly(t *testing.T) {
	type exact struct {
		Big   uint64
		Any   any
		Text  string
		Bytes []byte
		Float float64
	}
	tellStory(t, func(s *story) {
		typed, raw := errand.Define[exact]("typed"), errand.Define[json.RawMessage]("raw")
		storyHandles(s, typed, errand.SetResult[exact])
		storyHandles(s, raw, errand.SetResult[json.RawMessage])
		sent := exact{math.MaxUint64, json.Number("1970670598291982290"), "\x00<é>\u2028\ufffd\\ufffd😀", []byte{0, 0xff}, 0.1}
		odd := json.RawMessage(" {\"b\": 1.10, \"a\":1e400,\n\"b\":\"\\u0000\"} ")
		largest := json.RawMessage(`"` + strings.Repeat("x", 1<<20-2) + `"`)
		ids := s.addAll([]errand.Request{typed.With(sent), raw.With(odd), raw.With(largest)})
		s.works()

		var args, result exact
		job := s.is(ids[0], errand.Succeeded)
		s.check(job.DecodeArgs(&args))
		s.check(job.DecodeResult(&result))
		s.same("typed", []exact{args, result}, []exact{sent, sent})
		for i, want := range []json.RawMessage{odd, largest} {
			job := s.is(ids[i+1], errand.Succeeded)
			s.same("raw", []string{string(job.Args), string(job.Result)}, []string{string(want), string(want)})
		}
	})
}

func TestArgumentsThatDoNotDecodeFailOneAttempt(t *testing.T) {
	tellStory(t, func(s *story) {
		bad := s.enqueue(errand.Define[int]("chore").With(7))
		s.add("good")
		s.workWith(errand.ServerConfig{})
		s.says(s.job(bad).Error, "do not decode into string")
		s.same("succeeded and failed", []int{s.total(errand.Succeeded), s.total(errand.Failed)}, []int{1, 0})

		s.jump(time.Hour)
		newer := s.server(errand.ServerConfig{})
		errand.Define[int]("chore").Handle(newer, errand.SetResult[int])
		s.check(newer.Drain(s.ctx))
		s.same("the error after a success", s.is(bad, errand.Succeeded).Error, "")
	})
}

func TestHandlersComeAndGoOnARunningServer(t *testing.T) {
	tellStory(t, func(s *story) {
		late := errand.Define[int]("late")
		server := s.staffed(errand.ServerConfig{})
		s.run(server)
		first := s.enqueue(late.With(1))
		late.Handle(server, errand.SetResult[int])
		s.ends(first, errand.Succeeded)
		s.eventually("the kind is published", func() bool {
			_, err := s.RequestByName(s.ctx, "late", nil)
			return err == nil
		})
		late.Unhandle(server)
		second := s.enqueue(late.With(2))
		s.ends(s.add("after"), errand.Succeeded)
		s.same("the result of an unhandled job", s.job(second).Result, json.RawMessage(nil))
	})
}
