package kudu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/script"
)

const (
	jobFinished  = "TriggeredJobFinished"
	maxHooks     = 100
	maxHookField = 2048
)

type hook struct {
	ID           string          `json:"id"`
	Event        string          `json:"event"`
	URL          string          `json:"url"`
	InsecureSSL  bool            `json:"insecure_ssl"`
	LastStatus   *string         `json:"last_status"`
	LastReason   *string         `json:"last_reason"`
	LastDatetime string          `json:"last_datetime"`
	LastContext  json.RawMessage `json:"last_context"`
}

type storedHook struct {
	Hook hook
	// Base begins the URLs in what is sent. It comes from the request that added the hook.
	Base string
}

type hookList struct {
	LastID int
	Hooks  []storedHook
}

func (l *hookList) index(id string) int {
	return slices.IndexFunc(l.Hooks, func(h storedHook) bool { return h.Hook.ID == id })
}

func (l *hookList) of(event string) []storedHook {
	return slices.DeleteFunc(slices.Clone(l.Hooks), func(h storedHook) bool { return !strings.EqualFold(h.Hook.Event, event) })
}

// hooks keeps the store's web hooks, in one record.
type hooks struct {
	jobs    *errand.Client
	scripts *script.Client
	db      *txn.DB
}

func newHooks(client *errand.Client) *hooks {
	return &hooks{client, script.NewClient(client), txn.New(client.Store())}
}

// load takes a damaged record for an empty list, so that hooks can be added again.
func (h *hooks) load(ctx context.Context) (hookList, error) {
	tx := h.db.Read(ctx)
	list, _ := codec.Sound[hookList](tx.Record(keyspace.KuduHooks).Value)
	return list, tx.Err
}

// change applies an edit. It is repeated after a lost reply, and must then add nothing twice.
func (h *hooks) change(ctx context.Context, edit func(*hookList) error) error {
	return h.db.Update(ctx, func(tx *txn.Tx) error {
		list, _ := codec.Sound[hookList](tx.Record(keyspace.KuduHooks).Value)
		err := edit(&list)
		txn.WriteJSON(tx, keyspace.KuduHooks, list, 0)
		return err
	})
}

// subscribe has runs announce their end only while a hook listens, which spares
// each a second job. It looks again afterwards, in case the hooks have changed.
func (h *hooks) subscribe(ctx context.Context) error {
	var set *errand.Kind[errand.Alert]
	for first := true; ; first = false {
		list, err := h.load(ctx)
		if err != nil {
			return err
		}
		var wanted *errand.Kind[errand.Alert]
		if len(list.of(jobFinished)) > 0 {
			wanted = finishedKind
		}
		if !first && wanted == set {
			return nil
		}
		if err := h.scripts.SetOnEnd(ctx, wanted); err != nil {
			return err
		}
		set = wanted
	}
}

func (h *hooks) delete(ctx context.Context, id string) error {
	err := h.change(ctx, func(l *hookList) error {
		if i := l.index(id); i >= 0 {
			l.Hooks = slices.Delete(l.Hooks, i, i+1)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return h.subscribe(ctx)
}

func (c *call) listHooks() error {
	list, err := c.hooks.load(c.request.Context())
	if err != nil {
		return err
	}
	all := []hook{}
	for _, h := range list.Hooks {
		all = append(all, h.Hook)
	}
	return reply(c, http.StatusOK, all)
}

func (c *call) getHook() error {
	list, err := c.hooks.load(c.request.Context())
	if err != nil {
		return err
	}
	var found *hook
	if i := list.index(c.item); i >= 0 {
		found = &list.Hooks[i].Hook
	}
	return reply(c, http.StatusOK, found)
}

func (c *call) deleteHook() error { return c.hooks.delete(c.request.Context(), c.item) }

func parseHook(body []byte) (hook, error) {
	var given hook
	if err := json.Unmarshal(body, &given); err != nil {
		return given, requestError("The body must be a hook, in JSON: " + err.Error())
	}
	target, err := url.Parse(given.URL)
	switch {
	case err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https":
		return given, requestError("The hook's url must begin with http:// or https://.")
	case given.Event == "":
		return given, requestError("The hook has no event, such as " + jobFinished + ".")
	case len(given.URL) > maxHookField || len(given.Event) > maxHookField:
		return given, requestError(fmt.Sprintf("The hook's url and event may each have %d bytes.", maxHookField))
	}
	return hook{Event: given.Event, URL: given.URL, InsecureSSL: given.InsecureSSL, LastDatetime: dateTime(time.Time{})}, nil
}

func (c *call) addHook() error {
	ctx := c.request.Context()
	body, badBody := c.body()
	given, err := parseHook(body)
	if err := errors.Join(badBody, err); err != nil {
		return err
	}
	var added hook
	err = c.hooks.change(ctx, func(l *hookList) error {
		switch i := slices.IndexFunc(l.Hooks, func(h storedHook) bool { return h.Hook.URL == given.URL }); {
		case i >= 0 && !strings.EqualFold(l.Hooks[i].Hook.Event, given.Event):
			return refusal.State("That url already has a hook, for another event.")
		case i >= 0:
			added = l.Hooks[i].Hook
		case len(l.Hooks) >= maxHooks:
			return refusal.State("There are %d hooks, which is the limit.", maxHooks)
		default:
			l.LastID++
			added = given
			added.ID = strconv.Itoa(l.LastID)
			l.Hooks = append(l.Hooks, storedHook{added, c.base})
		}
		return nil
	})
	if err == nil {
		err = c.hooks.subscribe(ctx)
	}
	if err != nil {
		return err
	}
	return reply(c, http.StatusCreated, added)
}

func (c *call) publishEvent() error {
	body, err := c.body()
	if err != nil {
		return err
	}
	if !json.Valid(body) {
		return requestError("The body must be JSON.")
	}
	return c.hooks.send(c.request.Context(), c.item, func(string) []byte { return body })
}
