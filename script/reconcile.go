package script

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/script/internal/environ"
	"github.com/errand/errand/store"
)

// recheckEvery is how soon a server notices an interpreter that was installed or removed.
const recheckEvery = 5 * time.Second

// A reconciler makes what a server runs follow the scripts in the store.
type reconciler struct {
	*Runner
	revision    int64 // This is the revision of the scripts as last loaded, and at first -1.
	checked     time.Time
	scripts     map[string]*tracked // These are kept by the key of the script.
	supervisors sync.WaitGroup
}

// A tracked is this server's state for one script.
type tracked struct {
	ref Ref
	def *definition // It is nil once the script is deleted.
	// version has the versions of the script's record and the site's, and published has those last published.
	version, published [2]int64

	kind    *errand.Kind[json.RawMessage] // It is set while the server has a handler for the script.
	policy  policy
	problem string // This is why the script could not run here at the last check.

	plan plan
	stop context.CancelCauseFunc // This ends the plan's goroutine, which then closes done.
	done chan struct{}
}

// A plan is what to do with a continuous script. The script restarts only when its plan changes.
type plan struct {
	state scriptState
	run   bool
}

func (c *reconciler) run(ctx context.Context) {
	defer c.client.db.Store.Watch(func(h store.Hint) {
		if h.Topic&store.Control != 0 {
			c.wake.Send()
		}
	})()
	for interval := time.Tick(pollEvery); ctx.Err() == nil; c.wake.WaitUntil(ctx, interval) {
		changed, outdated := false, c.outdated.Swap(false)
		c.call(ctx, "reading scripts", func(ctx context.Context) (err error) {
			changed, err = c.load(ctx)
			return err
		})
		if changed || outdated || time.Since(c.checked) > recheckEvery {
			c.checked = time.Now()
			for _, t := range c.scripts {
				c.apply(t)
			}
		}
		c.call(ctx, "publishing scripts", c.publish)
	}
	for _, t := range c.scripts {
		c.unhandle(t)
		t.stop(errShuttingDown)
	}
	c.supervisors.Wait()
}

func (c *reconciler) load(ctx context.Context) (changed bool, err error) {
	tx := c.client.db.Read(ctx)
	revision := tx.Record(keyspace.ScriptRevision).Version
	if revision == c.revision {
		return false, tx.Err
	}
	defs, site := allDefinitions(tx), readSite(tx)
	if tx.Err != nil {
		return false, tx.Err
	}
	c.site.Store(site)
	c.revision = revision
	for _, t := range c.scripts {
		t.def, t.version = nil, [2]int64{}
	}
	for _, def := range defs {
		if def.Current == nil {
			continue
		}
		key := def.key()
		t := cmp.Or(c.scripts[key], &tracked{stop: func(error) {}})
		t.ref, t.def, t.version = def.Ref, def, [2]int64{def.version, tx.Record(keyspace.ScriptSite).Version}
		c.scripts[key] = t
	}
	return true, nil
}

// publish finishes what a deployer may have left undone, and forgets deleted scripts.
func (c *reconciler) publish(ctx context.Context) (err error) {
	for key, t := range c.scripts {
		if t.published != t.version {
			if failed := c.client.publish(ctx, t.ref); failed != nil {
				err = failed
				continue
			}
			t.published = t.version
		}
		if t.def == nil && t.idle() {
			delete(c.scripts, key)
			c.workspace.Forget(key)
			c.setWarning(t.ref, "")
			c.editPresence(func(p *presence) { delete(p.Scripts, key) })
		}
	}
	return err
}

func (t *tracked) idle() bool {
	select {
	case <-t.done:
		return true
	default:
		return t.done == nil
	}
}

func (c *reconciler) apply(t *tracked) {
	if t.def == nil {
		c.unhandle(t)
		t.plan = plan{}
		t.stop(errDeleted)
		return
	}
	r, site := t.def.Current, c.site.Load()
	state := scriptState{Ref: t.ref, ServerStatus: ServerStatus{Status: Ready, Digest: r.Digest}}
	c.setWarning(t.ref, c.warning(r, &site.Site))
	err := c.canRun(r)
	if err == nil && t.ref.Type == Triggered {
		err = c.handle(t, t.def.policy(site))
	}
	if err != nil {
		state.Status, state.Problem = Unable, err.Error()
		c.unhandle(t)
	}
	if state.Problem != "" && state.Problem != t.problem && r.Settings.isForHost(c.config.Name) {
		c.config.Logger.Warn("errand: this server cannot run a script", "script", t.ref.String(), "reason", state.Problem)
	}
	t.problem = state.Problem
	if t.ref.Type == Continuous {
		c.supervise(t, state, t.def.Stopped || site.Stopped)
	} else if t.plan.state != state {
		t.plan.state = state
		c.setState(state)
	}
}

// warning describes the settings that this server cannot honour.
func (r *Runner) warning(release *release, site *Site) string {
	s := &release.Settings
	var warnings []string
	if s.StopWait != nil && r.config.StopBudget > 0 && *s.StopWait > r.config.StopBudget {
		warnings = append(warnings, fmt.Sprintf("its stopping_wait_time of %s is more than the %s that the server has to shut down", *s.StopWait, r.config.StopBudget))
	}
	if warning := environ.ZoneWarning(s.zone(site)); warning != "" {
		warnings = append(warnings, warning)
	}
	if _, err := environ.Own(s.Env, s.EnvFile); err != nil && !errors.Is(err, fs.ErrNotExist) { // canRun reports a missing file.
		warnings = append(warnings, err.Error())
	}
	return strings.Join(warnings, "; ")
}

func (s *Settings) isForHost(name string) bool {
	return s.Host == "" || strings.EqualFold(s.Host, name)
}

func (r *Runner) canRun(release *release) error {
	s := &release.Settings
	if !s.isForHost(r.config.Name) {
		return fmt.Errorf("it is for the host %q", s.Host)
	}
	if s.EnvFile != "" {
		if _, err := os.Stat(s.EnvFile); err != nil {
			return fmt.Errorf("its env_file is missing: %w%s", err, environ.WhereRelative(s.EnvFile))
		}
	}
	_, err := release.entry().Program()
	return err
}

func (c *reconciler) handle(t *tracked, p policy) error {
	if t.kind != nil && t.policy == p {
		return nil
	}
	ref := t.ref
	kind, err := p.kind(ref)
	if err != nil {
		return err
	}
	c.unhandle(t)
	t.kind, t.policy = kind, p
	kind.Handle(c.server, func(ctx context.Context, args json.RawMessage) error { return c.runTriggered(ctx, ref, args) })
	return nil
}

func (c *reconciler) unhandle(t *tracked) {
	if t.kind != nil {
		t.kind.Unhandle(c.server)
		t.kind = nil
	}
}

// supervise replaces the script's plan if it has changed. The new plan starts once the old process is gone.
func (c *reconciler) supervise(t *tracked, state scriptState, stopped bool) {
	next, cause := plan{state, state.Status != Unable && !stopped}, errReplaced
	if stopped {
		cause = errStopped
	}
	if state.Status != Unable {
		next.state.Status = Stopped
	} else if t.plan.run && !stopped && t.plan.state.Digest == state.Digest {
		return // A file that is missing for a moment is no reason to stop a running process.
	}
	if next == t.plan {
		return
	}
	t.stop(cause)
	ctx, stop := context.WithCancelCause(context.Background())
	previous, done, release := t.done, make(chan struct{}), t.def.Current
	t.plan, t.stop, t.done = next, stop, done
	c.supervisors.Go(func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		if next.run && ctx.Err() == nil {
			(&supervisor{runner: c.Runner, ref: state.Ref, release: release, state: state.ServerStatus}).run(ctx)
		} else {
			c.setState(next.state)
		}
	})
}
