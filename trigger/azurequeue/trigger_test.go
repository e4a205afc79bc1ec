package azurequeue

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store/memstore"
)

type order struct {
	Number int64
	Tenant string
	Card   string `errand:"secret"`
}

func (o order) JobOptions() []errand.Option {
	if o.Number < 0 {
		panic("a negative number")
	}
	return []errand.Option{errand.Limit(o.Tenant, 1), errand.Tags(o.Tenant)}
}

func gets[T any](encoding Encoding, text string, want T) func(*testing.T) {
	return func(t *testing.T) {
		r := newRig(t)
		r.config.Encoding = encoding
		kind := errand.Define[T]("take")
		type seen struct {
			value   T
			message Message
		}
		got := make(chan seen, 1)
		kind.Handle(r.server, func(ctx context.Context, value T) error {
			message, _ := Current(ctx)
			got <- seen{value, message}
			return nil
		})
		r.send(text)
		peeked, err := r.queue("").PeekMessage(t.Context(), nil)
		check(t, err)
		r.start(r.must(New(r.client, r.server, kind, r.config)))
		r.settle()
		r.jobs(1, "take", errand.Succeeded)
		sent := Message{*peeked.Messages[0].MessageID, r.azurite.Addr + "/errandtest/" + r.config.Queue, peeked.Messages[0].InsertionTime.UTC()}
		if s := <-got; !reflect.DeepEqual(s.value, want) || s.message != sent {
			t.Errorf("the handler got %+v, want %+v and %+v", s, want, sent)
		}
	}
}

func TestHandlerGetsItsType(t *testing.T) {
	t.Parallel()
	type name string
	t.Run("text", gets(Base64, encode(`"héllo" <&>`), `"héllo" <&>`))
	t.Run("plain text", gets(Plain, "a <&>\nü", name("a <&>\nü")))
	t.Run("empty", gets(Base64, "", ""))
	t.Run("bytes", gets(Base64, encode("\xff\x00"), []byte("\xff\x00")))
	t.Run("raw", gets(Plain, `{"a": 1.0}`, json.RawMessage(`{"a": 1.0}`)))
	t.Run("JSON", gets(Base64, encode(bom+`{"number":1970670598291982290,"tenant":"a","$AzureWebJobsParentId":"x"}`), order{Number: 1970670598291982290, Tenant: "a"}))
	if _, ok := Current(t.Context()); ok {
		t.Error("there is a message outside a handler")
	}
}

func TestFailedMessagesReachThePoisonQueueExactly(t *testing.T) {
	t.Parallel()
	for _, backend := range teststore.All {
		t.Run(backend.Name, func(t *testing.T) {
			r := newRig(t)
			r.client = errand.NewClient(teststore.Open(t, backend.NewURL(t)))
			r.server = errand.NewServer(r.client, errand.ServerConfig{Queues: []errand.QueueConfig{{Name: "orders"}}})
			alarm := errand.Define[errand.Alert]("alarm", errand.Queue("orders"))
			alarm.Handle(r.server, errand.SetResult)
			kind := errand.Define[order]("ship", atOnce, errand.Queue("orders"), errand.OnFailure(alarm))
			kind.Handle(r.server, func(context.Context, order) error { return errors.New("out of stock") })

			content := ` { "Tenant": "a", "Card": "4111", "other": "\u00e9" }` + "\n"
			largest := encode(content + strings.Repeat(" ", 49152-len(content)))
			texts := []string{encode(content), encode(bom + content), encode(content)[:8] + "\n " + encode(content)[8:], largest}
			r.send(texts...)
			r.start(r.must(New(r.client, r.server, kind, r.config)))
			r.settle()
			r.expectPoison(texts...)
			r.jobs(len(texts), "alarm", errand.Succeeded)
			for _, job := range r.jobs(len(texts), "ship", errand.Failed) {
				if job.Attempts != 5 || !slices.Contains(job.Tags, "a") || bytes.Contains(job.MaskedArgs(), []byte("4111")) {
					t.Errorf("%d attempts, the tags %v and the arguments %.100s", job.Attempts, job.Tags, job.MaskedArgs())
				}
			}
		})
	}
}

func TestAttempts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		option       errand.Option
		config, want int
	}{
		"the kind's":   {errand.Retries(1), 0, 2},
		"at most once": {errand.AtMostOnce(), 0, 1},
		"the config's": {errand.Retries(1), 3, 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.config.Attempts = c.config
			r.send("")
			r.start(r.must(New(r.client, r.server, echo[string](r, c.option), r.config)))
			r.settle()
			if got := r.jobs(1, "echo", errand.Succeeded)[0].MaxAttempts; got != c.want {
				t.Errorf("got %d, want %d", got, c.want)
			}
		})
	}
}

func TestUndecodableMessagesFailAndHoldNothingUp(t *testing.T) {
	r := newRig(t)
	reasons := map[string]string{
		`{"Tenant": "a"}`:                       "not base64; if its sender writes plain text, set the trigger's encoding to plain",
		strings.Repeat("<", 65536):              "not base64",
		"test":                                  "not UTF-8",
		encode("hello"):                         "not JSON",
		encode(`{"Number": "one"}`):             "not the JSON of azurequeue.order",
		encode(`{"Number": -1, "Tenant": "a"}`): "a negative number",
		encode(`{"Tenant": ""}`):                "the key is empty",
	}
	var texts []string
	for text := range reasons {
		texts = append(texts, text)
	}
	r.send(append(texts, encode(`{"Tenant": "b"}`))...)
	stop := r.start(r.must(New(r.client, r.server, echo[order](r), r.config)))
	r.settle()
	r.jobs(1, "echo", errand.Succeeded)
	r.expectPoison(texts...)
	var plain *errand.Job
	for _, job := range r.jobs(len(reasons), "azure-undecodable:", errand.Failed) {
		var text string
		check(t, job.DecodeArgs(&text))
		if want, sent := reasons[text]; !sent || !strings.Contains(job.Error, want) || job.Attempts != 1 {
			t.Errorf("%.50q failed %d times with %q, want %q", text, job.Attempts, job.Error, want)
		}
		if text[0] == '{' {
			plain = job
		}
	}

	stop()
	r.use(r.client)
	r.config.Encoding = Plain
	r.start(r.must(New(r.client, r.server, echo[order](r), r.config)))
	_, err := r.client.Requeue(t.Context(), plain.ID)
	check(t, err)
	r.settle()
	if job := r.jobs(2, "echo", errand.Succeeded)[0]; job.Headers[headerID] != plain.Headers[headerID] || job.Tags[0] != "a" {
		t.Errorf("after the setting was changed, the message became %+v", job)
	}
}

func TestQueuesWithNoPoisonQueue(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*Config){
		"a poison queue": func(c *Config) { c.Queue += poisonSuffix },
		"a long name":    func(c *Config) { c.Queue += strings.Repeat("a", 57-len(c.Queue)) },
		"by choice":      func(c *Config) { c.NoPoison = true },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			edit(&r.config)
			r.send("not base64!")
			r.start(r.must(New(r.client, r.server, echo[string](r), r.config)))
			r.settle()
			r.jobs(1, "azure-undecodable:", errand.Failed)
			if r.counts().Total() != 1 {
				t.Errorf("the store has %v", r.counts())
			}
		})
	}
}

func TestQueuesWithTheSameMessageIDFeedOneKind(t *testing.T) {
	r := newRig(t)
	kind := echo[string](r)
	r.config.Transport = transportFunc(func(request *http.Request) (*http.Response, error) {
		status := http.StatusOK
		if request.Method == http.MethodDelete {
			status = http.StatusNoContent
		}
		select {
		case <-time.After(10 * time.Millisecond): // the message never goes, so keep the loop from spinning
		case <-request.Context().Done():
		}
		const list = "<QueueMessagesList><QueueMessage><MessageId>1</MessageId><PopReceipt>a</PopReceipt></QueueMessage></QueueMessagesList>"
		return &http.Response{StatusCode: status, Request: request, Body: io.NopCloser(strings.NewReader(list))}, nil
	})
	var triggers []*Trigger
	for _, place := range [][2]string{{"one", "orders"}, {"one", "returns"}, {"two", "orders"}} {
		r.config.Connection, r.config.Queue = "http://"+r.azurite.Addr+"/"+place[0]+"?"+hushSAS, place[1]
		triggers = append(triggers, r.must(New(r.client, r.server, kind, r.config)))
	}
	r.start(triggers...)
	r.until("a job from each queue", func() bool { return r.counts().Total(errand.Succeeded) >= len(triggers) })
	r.jobs(len(triggers), "echo", errand.Succeeded)
}

func TestQueueAndKindAreWaitedFor(t *testing.T) {
	r := newRig(t)
	trigger := r.must(NewByName(r.client, r.server, "echo", r.config))
	r.start(trigger)
	r.untilUnready(trigger, `no server has published the kind "echo"`)
	echo[json.RawMessage](r, errand.Queue("late"))
	r.untilReady(trigger)
	r.until("word of the queue", func() bool { return strings.Contains(r.log.String(), "waiting for the queue to be created") })
	if r.length() != -1 {
		t.Fatal("the trigger created the queue")
	}
	r.send(encode(`{"a": 1}`), encode("text"), encode("\xff"))
	r.settle()
	var got []string
	for _, job := range r.jobs(3, "echo", errand.Succeeded) {
		got = append(got, job.Queue+" "+string(job.Args))
	}
	slices.Sort(got)
	if !slices.Equal(got, []string{`late "/w=="`, `late "text"`, `late {"a": 1}`}) {
		t.Errorf("got %q", got)
	}
}

func TestFetchingPausesAtTheBacklog(t *testing.T) {
	r := newRig(t)
	r.config.Backlog = 40
	r.send(make([]string, 100)...)
	check(t, r.client.PauseQueue(t.Context(), "default"))
	trigger := r.must(New(r.client, r.server, echo[string](r), r.config))
	r.start(trigger)
	r.until("a full backlog", func() bool { return strings.Contains(r.log.String(), "backlog is full") && r.length() <= 60 })
	if jobs, left, err := r.counts().Total(), r.length(), trigger.Ready(t.Context()); jobs != 40 || left != 60 || err != nil {
		t.Errorf("%d jobs and %d messages, and readiness says %v", jobs, left, err)
	}
	check(t, r.client.ResumeQueue(t.Context(), "default"))
	r.settle()
	r.jobs(100, "echo", errand.Succeeded)
}

type charge struct{ Retries int }

func (c charge) JobOptions() []errand.Option { return []errand.Option{errand.Retries(c.Retries)} }

func hasAttempts[T any](text string, config, want int) func(*testing.T) {
	return func(t *testing.T) {
		r := newRig(t)
		r.config.Attempts = config
		r.send(encode(text))
		r.start(r.must(New(r.client, r.server, echo[T](r), r.config)))
		r.settle()
		if got := r.jobs(1, "echo", errand.Succeeded)[0].MaxAttempts; got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestRetriesOfAMessageWinOverTheDefault(t *testing.T) {
	t.Parallel()
	t.Run("value", hasAttempts[charge](`{"Retries": 0}`, 0, 1))
	t.Run("pointer", hasAttempts[*charge](`{"Retries": 7}`, 0, 8))
	t.Run("null", hasAttempts[*charge]("null", 0, 5))
	t.Run("not over the config", hasAttempts[charge](`{"Retries": 0}`, 3, 3))
}

func TestMessageThatMiddlewareTurnsDownHoldsNothingUp(t *testing.T) {
	r := newRig(t)
	var allowed atomic.Bool
	r.use(errand.NewClient(memstore.New(), func(next errand.EnqueueFunc) errand.EnqueueFunc {
		return func(ctx context.Context, requests []errand.Request) ([]errand.ID, error) {
			if !allowed.Load() && slices.ContainsFunc(requests, func(r errand.Request) bool { return string(r.Args()) == `"b"` }) {
				return nil, errors.New("over quota")
			}
			return next(ctx, requests)
		}
	}))
	r.send(encode("a"), encode("b"), encode("c"))
	trigger := r.must(New(r.client, r.server, echo[string](r), r.config))
	r.start(trigger)
	r.until("the other messages, and a job that says why", func() bool {
		page, err := r.client.Find(t.Context(), errand.Filter{Text: "over quota"})
		return err == nil && len(page.Jobs) == 1 && r.length() == 0 && r.counts().Total(errand.Succeeded) == 2
	})
	check(t, trigger.Ready(t.Context()))
	allowed.Store(true)
	r.settle()
	r.jobs(3, "echo", errand.Succeeded)
}

func TestEncodingIsBlamedOnlyIfItMayBeAtFault(t *testing.T) {
	client := errand.NewClient(memstore.New())
	for c, want := range map[struct {
		encoding Encoding
		text     string
	}]string{
		{Base64, `{"Number": 1}`}:           "encoding to plain",
		{Plain, encode(`{"Number": 1}`)}:    "encoding to base64",
		{Base64, encode(`{"Number": "1"}`)}: "change the kind's type",
		{Plain, `{"Number": "1"}`}:          "change the kind's type",
	} {
		config := Config{Queue: "abc", Connection: keyed, Encoding: c.encoding}
		trigger, err := New(client, errand.NewServer(client, errand.ServerConfig{}), errand.Define[order]("ship"), config)
		check(t, err)
		if _, err := trigger.request(Message{}, c.text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", c, err, want)
		}
	}
}

func TestMissingScriptIsCalledOne(t *testing.T) {
	r := newRig(t)
	trigger := r.must(NewByName(r.client, r.server, "script:loop", r.config))
	r.start(trigger)
	r.untilUnready(trigger, `no triggered script "loop" is deployed`)
}
