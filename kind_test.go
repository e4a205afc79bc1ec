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
	"github.com/errand/errand/internal/dev/testrig"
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
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		s.MustEnqueue(errand.Define[string]("mail").With("old"))
		stranger := s.MustEnqueue(errand.Define[string]("stranger").With("?"))
		renamed := errand.Define[string]("send-mail", errand.Alias("mail"))
		testrig.Handle(s, renamed, func(ctx context.Context, text string) error {
			s.Note(errand.Current(ctx).Kind, text)
			return nil
		})
		s.MustEnqueue(renamed.With("new"))
		s.Works("mail old", "send-mail new")
		s.Says(s.Is(stranger, errand.Enqueued).WaitingFor, "a server that handles stranger")

		request, err := s.RequestByName(s.Ctx, "mail", json.RawMessage(`"x"`))
		s.Check(err)
		s.Same("the kind of a request by the old name", request.Kind(), "send-mail")
		kinds, err := s.Kinds(s.Ctx)
		s.Check(err)
		s.Same("kinds", kinds, []string{"chore", "send-mail"})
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
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		defaults := []errand.Option{errand.Queue("q"), errand.Priority(1), errand.Retries(4), errand.Tags("kind")}
		kind, byPointer := errand.Define[tenantArgs]("tenant", defaults...), errand.Define[*tenantArgs]("pointer", defaults...)
		s.Check(kind.Publish(s.Ctx, s.Client))
		byName, err := s.RequestByName(s.Ctx, "tenant", json.RawMessage{}, errand.Tags("cli"))
		s.Check(err)
		s.Same("empty arguments", string(byName.Args()), "null")
		for want, request := range map[string]errand.Request{
			"acme 3 5 [acme job kind]": kind.With(tenantArgs{Tenant: "acme"}, errand.Priority(3), errand.Tags("job", "kind")),
			"beta 2 5 [beta kind]":     byPointer.With(&tenantArgs{Tenant: "beta"}),
			"q 1 5 [kind]":             byPointer.With(nil),
			"q 1 5 [cli kind]":         byName.WithArgs(json.RawMessage("{}")),
			"default 0 11 []":          chore.With("", errand.Option{}),
		} {
			job := s.MustJob(s.MustEnqueue(request))
			s.Same("queue, priority, attempts and tags", fmt.Sprintf("%s %d %d %v", job.Queue, job.Priority, job.MaxAttempts, job.Tags), want)
		}
		_, err = s.RequestByName(s.Ctx, "unheard-of", nil)
		s.Refuses(err, errand.ErrNotFound, "unheard-of")
		_, err = s.RequestByName(s.Ctx, "tenant", json.RawMessage(`{"a":`))
		s.Refuses(err, errand.ErrInvalid, "not JSON")
	})
}

func TestSecretsAreMaskedAndCannotBeSearched(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		kind := errand.Define[tenantArgs]("tenant")
		testrig.Handle(s, kind, func(_ context.Context, a tenantArgs) error {
			s.Note(a.Token)
			return nil
		})
		request := kind.With(tenantArgs{"acme", "hunter2"})
		id := s.MustEnqueue(request)
		s.Works("hunter2")
		byName, err := s.RequestByName(s.Ctx, "tenant", request.Args())
		s.Check(err)
		s.Check(s.SetSchedule(s.Ctx, errand.Schedule{Name: "n", Spec: "@every 24h", Request: request}))
		const masked = `{"Tenant":"acme","token":"********"}`
		for _, id := range []errand.ID{id, s.MustRequeue(id), s.MustEnqueue(byName)} {
			s.Same("masked arguments", string(s.MustJob(id).MaskedArgs()), masked)
		}
		s.Same("a schedule's", string(s.MustSchedule("n").MaskedArgs()), masked)
		s.Same("found by the secret", len(s.FindAll(errand.Filter{Text: "hunter"})), 0)
		s.Same("found by the rest", len(s.FindAll(errand.Filter{Text: "acme"})), 3)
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
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		typed, raw := errand.Define[exact]("typed"), errand.Define[json.RawMessage]("raw")
		testrig.Handle(s, typed, errand.SetResult[exact])
		testrig.Handle(s, raw, errand.SetResult[json.RawMessage])
		sent := exact{math.MaxUint64, json.Number("1970670598291982290"), "\x00<é>\u2028\ufffd\\ufffd😀", []byte{0, 0xff}, 0.1}
		odd := json.RawMessage(" {\"b\": 1.10, \"a\":1e400,\n\"b\":\"\\u0000\"} ")
		largest := json.RawMessage(`"` + strings.Repeat("x", 1<<20-2) + `"`)
		ids := s.AddAll([]errand.Request{typed.With(sent), raw.With(odd), raw.With(largest)})
		s.Works()

		var args, result exact
		job := s.Is(ids[0], errand.Succeeded)
		s.Check(job.DecodeArgs(&args))
		s.Check(job.DecodeResult(&result))
		s.Same("typed", []exact{args, result}, []exact{sent, sent})
		for i, want := range []json.RawMessage{odd, largest} {
			job := s.Is(ids[i+1], errand.Succeeded)
			s.Same("raw", []string{string(job.Args), string(job.Result)}, []string{string(want), string(want)})
		}
	})
}

func TestArgumentsThatDoNotDecodeFailOneAttempt(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		bad := s.MustEnqueue(errand.Define[int]("chore").With(7))
		s.Add("good")
		s.WorkWith(errand.ServerConfig{})
		s.Says(s.MustJob(bad).Error, "do not decode into string")
		s.Same("succeeded and failed", []int{s.Total(errand.Succeeded), s.Total(errand.Failed)}, []int{1, 0})

		s.Jump(time.Hour)
		newer := s.BareServer(errand.ServerConfig{})
		errand.Define[int]("chore").Handle(newer, errand.SetResult[int])
		s.Check(newer.Drain(s.Ctx))
		s.Same("the error after a success", s.Is(bad, errand.Succeeded).Error, "")
	})
}

func TestHandlersComeAndGoOnARunningServer(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		late := errand.Define[int]("late")
		server := s.Server(errand.ServerConfig{})
		s.Run(server)
		first := s.MustEnqueue(late.With(1))
		late.Handle(server, errand.SetResult[int])
		s.Ends(first, errand.Succeeded)
		s.Eventually("the kind is published", func() bool {
			_, err := s.RequestByName(s.Ctx, "late", nil)
			return err == nil
		})
		late.Unhandle(server)
		second := s.MustEnqueue(late.With(2))
		s.Ends(s.Add("after"), errand.Succeeded)
		s.Same("the result of an unhandled job", s.MustJob(second).Result, json.RawMessage(nil))
	})
}
