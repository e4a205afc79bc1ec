package script

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/script/internal/webjobs"
)

const (
	defaultHistory = 50
	maxHistory     = 1000
	// soleRun is the unique key that keeps a scheduled run and a manual one from overlapping.
	soleRun = "run"
)

// Site holds the settings that apply to all scripts in a store. Where servers
// disagree, the last to start wins, but a zone, size or time that it leaves at zero stays as it was.
type Site struct {
	// Zone is where schedules are read, by its IANA or Windows name. The default is UTC.
	Zone string
	// HistorySize is how many runs of each script are kept whatever their age.
	// The default is 50, and the most 1,000.
	HistorySize int
	// MaxRestartWait is the longest wait before a continuous script restarts. The default is a minute.
	MaxRestartWait time.Duration
	// IdleTimeout ends a triggered run that prints nothing for so long. The default, or a negative one, is none.
	IdleTimeout time.Duration
	// Stopped keeps all scripts from starting, and DisableSchedule only their scheduled runs.
	Stopped, DisableSchedule bool
}

// SiteFromEnv reads the site settings of Azure WebJobs, usually with os.Getenv.
// As there, a number that cannot be read means the default.
func SiteFromEnv(getenv func(string) string) Site {
	on := func(name string) bool { return getenv(name) == "1" || strings.EqualFold(getenv(name), "true") }
	number := func(name string) (int, bool) {
		n, err := strconv.ParseInt(strings.TrimSpace(getenv(name)), 10, 32)
		return int(max(n, 0)), err == nil
	}
	site := Site{Zone: getenv("WEBSITE_TIME_ZONE"), Stopped: on("WEBJOBS_STOPPED"), DisableSchedule: on("WEBJOBS_DISABLE_SCHEDULE")}
	if n, ok := number("WEBJOBS_HISTORY_SIZE"); ok {
		site.HistorySize = cmp.Or(n, defaultHistory)
	}
	if n, ok := number("WEBJOBS_RESTART_TIME"); ok {
		site.MaxRestartWait = max(time.Duration(n)*time.Second, 100*time.Millisecond)
	}
	if n, ok := number("WEBJOBS_IDLE_TIMEOUT"); ok {
		site.IdleTimeout = cmp.Or(2*time.Duration(n)*time.Second, -1) // Kudu in fact waits twice the setting
	}
	return site
}

// over returns s with its unset values taken from the stored site.
func (s Site) over(stored Site) Site {
	s.Zone, s.HistorySize = cmp.Or(s.Zone, stored.Zone), cmp.Or(s.HistorySize, stored.HistorySize)
	s.MaxRestartWait, s.IdleTimeout = cmp.Or(s.MaxRestartWait, stored.MaxRestartWait), cmp.Or(s.IdleTimeout, stored.IdleTimeout)
	return s
}

func (s *Site) history() int { return min(cmp.Or(max(s.HistorySize, 0), defaultHistory), maxHistory) }

// A siteState is the site as it is stored, so that a deploy from anywhere publishes the same kind and schedule.
type siteState struct {
	Site
	OnEnd string `json:",omitzero"` // This is the kind that [Client.SetOnEnd] has set.
}

// readSite takes a damaged record for the defaults, since the next runner to start replaces it.
func readSite(tx *txn.Tx) *siteState {
	site, _ := codec.Sound[siteState](tx.Record(keyspace.ScriptSite).Value)
	return &site
}

// changeSite applies an edit, which must give the same result if it is repeated.
func (c *Client) changeSite(ctx context.Context, edit func(*siteState)) (changed bool, err error) {
	err = c.db.Update(ctx, func(tx *txn.Tx) error {
		site := readSite(tx)
		before := *site
		edit(site)
		if *site != before {
			changed = true
			txn.WriteJSON(tx, keyspace.ScriptSite, *site, 0)
			announce(tx)
		}
		return nil
	})
	return changed, err
}

// SetOnEnd has a job of the given kind enqueued at the end of each run of a
// triggered script that is enqueued from now on. It holds until it is set to nil.
// A store has one such kind, which package kudu sets when its web hooks change.
func (c *Client) SetOnEnd(ctx context.Context, kind *errand.Kind[errand.Alert]) error {
	name := ""
	if kind != nil {
		name = kind.Name()
	}
	if changed, err := c.changeSite(ctx, func(s *siteState) { s.OnEnd = name }); err != nil || !changed {
		return err
	}
	tx := c.db.Read(ctx)
	var failures []error
	for _, def := range allDefinitions(tx) {
		if def.Current != nil {
			failures = append(failures, c.publish(ctx, def.Ref))
		}
	}
	return cmp.Or(tx.Err, errors.Join(failures...))
}

// A policy is all that decides a kind's defaults.
type policy struct {
	retries, history int
	timeout          time.Duration
	onEnd            string
	parallel         bool
}

func (d *definition) policy(site *siteState) policy {
	s := &d.Current.Settings
	return policy{retries: s.Retries, history: site.history(), timeout: s.Timeout, onEnd: site.OnEnd, parallel: s.Overlap == errand.OverlapAllow}
}

func (p policy) kind(ref Ref) (*errand.Kind[json.RawMessage], error) {
	options := []errand.Option{errand.KeepLast(p.history), errand.Timeout(p.timeout), errand.Retries(p.retries)}
	if p.retries == 0 {
		options = append(options, errand.AtMostOnceByDefault())
	}
	if !p.parallel {
		options = append(options, errand.Limit(ref.Kind(), 1))
	}
	if p.onEnd != "" {
		alert, err := errand.NewKind[errand.Alert](p.onEnd)
		if err != nil {
			return nil, err
		}
		options = append(options, errand.OnEnd(alert))
	}
	return errand.NewKind[json.RawMessage](ref.Kind(), options...)
}

// publish brings a script's kind and schedule into line with its record. They
// are separate writes, so it looks again afterwards: whoever writes last has then
// seen the latest record. Servers do the same, in case a deployer dies midway.
func (c *Client) publish(ctx context.Context, ref Ref) error {
	if ref.Type != Triggered {
		return nil
	}
	for published := [2]int64{-1}; ; {
		tx := c.db.Read(ctx)
		def, _ := txn.ReadJSON[definition](tx, scriptKey(ref))
		seen := [2]int64{tx.Record(scriptKey(ref)).Version, tx.Record(keyspace.ScriptSite).Version}
		if tx.Err == nil && seen == published {
			return nil
		}
		published = seen
		if tx.Err == nil {
			tx.Fail(c.publishOnce(ctx, ref, &def, readSite(tx)))
		}
		if tx.Err != nil {
			return fmt.Errorf("publishing the kind and schedule of %q: %w", ref, tx.Err)
		}
	}
}

// owner returns the client through which a script's record decides its schedule and its runs.
func (c *Client) owner(ref Ref) *errand.Client {
	return c.jobs.AsOwner("the " + settingsFile + " of " + ref.key())
}

func (c *Client) publishOnce(ctx context.Context, ref Ref, def *definition, site *siteState) error {
	owner := c.owner(ref)
	if def.Current == nil {
		// Resuming a schedule that has gone makes the store forget its pause.
		return cmp.Or(c.unpublish(ctx, ref), ifFound(owner.DeleteSchedule(ctx, ref.Kind())), owner.ResumeSchedule(ctx, ref.Kind()))
	}
	kind, err := def.policy(site).kind(ref)
	if err == nil {
		err = kind.Publish(ctx, c.jobs)
	}
	s := &def.Current.Settings
	switch {
	case err != nil:
		return err
	case s.Schedule == "":
		return ifFound(owner.DeleteSchedule(ctx, ref.Kind()))
	}
	schedule := errand.Schedule{
		Name: ref.Kind(), Spec: webjobs.CronSpec(s.Schedule), Zone: s.zone(&site.Site), Overlap: s.Overlap, Missed: s.Missed,
		Request: kind.With(json.RawMessage("{}"), errand.Header(triggerHeader, webjobs.ScheduleTrigger+s.Schedule)),
	}
	if s.Overlap == errand.OverlapSkip {
		schedule.Request = schedule.Request.With(errand.Unique(soleRun))
	}
	if site.Stopped || site.DisableSchedule {
		schedule.End = time.Unix(1, 0) // The schedule never fires, but can still be seen and triggered.
	}
	if def.ChangedBy != "" {
		owner = owner.ActingAs(def.ChangedBy)
	}
	return owner.SetSchedule(ctx, schedule)
}

func ifFound(err error) error {
	if errors.Is(err, errand.ErrNotFound) {
		return nil
	}
	return err
}

// unpublish removes a deleted script's kind, so that new runs are refused and do not wait for ever.
func (c *Client) unpublish(ctx context.Context, ref Ref) error {
	return c.db.Update(ctx, func(tx *txn.Tx) error {
		cluster.Unpublish(tx, ref.Kind())
		return nil
	})
}
