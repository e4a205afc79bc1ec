package script

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/internal/engine/worker"
	"github.com/errand/errand/script/internal/environ"
	"github.com/errand/errand/script/internal/workspace"
)

const (
	pollEvery     = 500 * time.Millisecond
	storePatience = 10 * time.Second
	presenceEvery = 3 * time.Second
	presenceLife  = 12 * time.Second
)

// Runner is the service that runs scripts: triggered ones and commands as jobs of
// a server, and continuous ones itself. Add it to a host after that server.
type Runner struct {
	client        *Client
	patient       *txn.DB // This waits out an outage of the store.
	server        *errand.Server
	config        Config
	schedules     []errand.Schedule // These are the schedules of the commands.
	health        worker.Health
	workspace     workspace.Workspace
	site          atomic.Pointer[siteState]
	watcher       *watcher // It is nil without a watched folder.
	started, used atomic.Bool
	wake          wake.Signal // This wakes the reconciler.
	outdated      atomic.Bool // The server has a handler for a script that it can no longer run.

	presenceKey     string
	presenceChanged wake.Signal
	mu              sync.Mutex
	presence        presence
	warnings        map[string]string // These are kept by the key of the script.
}

// NewRunner checks a config, and gives server the handlers of its commands. A
// server takes one runner, and a runner runs once.
func NewRunner(client *errand.Client, server *errand.Server, config Config) (*Runner, error) {
	config, badConfig := config.resolved()
	schedules, badCommands := config.Schedules()
	if err := cmp.Or(badConfig, badCommands); err != nil {
		return nil, err
	}
	r := &Runner{
		client: NewClient(client), server: server, config: config, schedules: schedules, health: worker.Health{Logger: config.Logger},
		presenceKey: keyspace.ScriptServer + rand.Text(), presenceChanged: wake.New(), wake: wake.New(), warnings: map[string]string{},
		presence: presence{Name: config.Name, Windows: environ.OnWindows, Scripts: map[string]scriptState{}, Watched: map[string]watchedState{}},
	}
	r.patient = txn.New(patientStore{client.Store()})
	r.workspace.Root = filepath.Join(config.Dir, "work", rand.Text()[:10])
	r.site.Store(&siteState{Site: config.Site})
	if config.WatchDir != "" {
		r.presence.Folder = config.Name + ":" + config.WatchDir
		r.watcher = &watcher{Runner: r, folder: r.presence.Folder, seen: map[Ref]*watched{}}
	}
	for _, command := range config.Commands {
		kind, _, _ := command.declaration(&config.Site) // Schedules has checked each command.
		kind.Handle(server, func(ctx context.Context, args json.RawMessage) error { return r.runCommand(ctx, &command, args) })
		r.setState(scriptState{command.ref(), ServerStatus{Status: Ready}, command.Run})
	}
	crashLoopKind.Handle(server, func(_ context.Context, text string) error { return errors.New(text) })
	return r, nil
}

// Start stores the site's settings, deploys what the watched folder holds and
// makes the server known. Run does that itself if need be; a host calls Start so
// that the services after this one find the scripts there. It fails if the server
// was not given [Config.Schedules].
func (r *Runner) Start(ctx context.Context) error {
	if err := r.checkSchedules(ctx); err != nil {
		return err
	}
	if _, err := r.client.changeSite(ctx, func(s *siteState) { s.Site = r.config.Site.over(s.Site) }); err != nil {
		return fmt.Errorf("starting scripts: %w", err)
	}
	r.health.Report("inspecting scripts that an earlier version stored", r.client.reinspect(ctx))
	if r.watcher != nil {
		r.watcher.poll(ctx)
	}
	err := r.writePresence(ctx)
	r.started.Store(err == nil)
	return err
}

// checkSchedules checks that the server declares the commands' schedules, which shows in its record in the store.
func (r *Runner) checkSchedules(ctx context.Context) error {
	if len(r.schedules) == 0 {
		return nil
	}
	// Without a host, the server and the runner may be starting at once.
	if err := r.server.Start(ctx); err != nil {
		return err
	}
	servers, _, err := cluster.Servers(ctx, r.client.db)
	if err != nil {
		return fmt.Errorf("starting scripts: %w", err)
	}
	tx := r.client.db.Read(ctx)
	var declared []string
	for _, s := range servers {
		if s.PID == os.Getpid() {
			declared = append(declared, schedule.Names(tx, s.Declares)...)
		}
	}
	for _, s := range r.schedules {
		if tx.Err == nil && !slices.Contains(declared, s.Name) {
			return refusal.Invalid("the server does not declare the schedule of %s; put script.Config.Schedules() in its ServerConfig.Schedules", s.Name)
		}
	}
	return tx.Err
}

// Run works until ctx ends, and then stops the continuous scripts, all at once.
// Runs of jobs end with their server. Once it has started, a store outage does
// not end it.
func (r *Runner) Run(ctx context.Context) error {
	if r.used.Load() {
		return refusal.State("the runner has already run")
	}
	if !r.started.Load() {
		if err := r.Start(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
	defer r.workspace.Hold()()
	r.used.Store(true)

	// The runner's presence is kept up until its last process is gone.
	present, leave := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	loops.Go(func() { r.keepPresence(present) })
	if r.watcher != nil {
		loops.Go(func() { r.watcher.run(ctx) })
	}
	(&reconciler{Runner: r, revision: -1, scripts: map[string]*tracked{}}).run(ctx)
	leave()
	loops.Wait()
	return nil
}

// call gives a task a limited time with the store, and logs when trouble starts and ends.
func (r *Runner) call(ctx context.Context, task string, do func(context.Context) error) bool {
	limited, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	err := do(limited)
	if ctx.Err() == nil {
		r.health.Report(task, err)
	}
	return err == nil
}

func (r *Runner) setState(state scriptState) {
	r.editPresence(func(p *presence) {
		old := p.Scripts[state.Ref.key()]
		state.Server, state.Since, state.Warning = r.config.Name, old.Since, r.warnings[state.Ref.key()]
		if state.Status != old.Status {
			state.Since = time.Now().UTC()
		}
		p.Scripts[state.Ref.key()] = state
	})
}

// setWarning is separate from setState, since a warning that comes or goes restarts nothing.
func (r *Runner) setWarning(ref Ref, warning string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := ref.key()
	r.warnings[key] = warning
	if warning == "" {
		delete(r.warnings, key)
	}
	if state, known := r.presence.Scripts[key]; known && state.Warning != warning {
		state.Warning = warning
		r.presence.Scripts[key] = state
		r.presenceChanged.Send()
	}
}

func (r *Runner) editPresence(edit func(*presence)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.presence)
	r.presenceChanged.Send()
}

// keepPresence stores the runner's presence after each change and at intervals, and removes it when ctx ends.
func (r *Runner) keepPresence(ctx context.Context) {
	const (
		task   = "storing the status of scripts"
		gather = 20 * time.Millisecond
	)
	for interval := time.Tick(presenceEvery); r.presenceChanged.WaitUntil(ctx, interval) && wake.Sleep(ctx, gather); {
		// A write that is cut off could land after the removal below.
		r.call(context.WithoutCancel(ctx), task, r.writePresence)
	}
	r.call(context.WithoutCancel(ctx), task, func(ctx context.Context) error {
		return r.client.db.Update(ctx, func(tx *txn.Tx) error {
			tx.DeletePrefix(r.presenceKey)
			return nil
		})
	})
}

func (r *Runner) writePresence(ctx context.Context) error {
	return r.client.db.Update(ctx, func(tx *txn.Tx) error {
		tx.LoadRecords(r.presenceKey) // The lock is not held while the store is asked.
		r.mu.Lock()
		defer r.mu.Unlock()
		txn.WriteJSON(tx, r.presenceKey, r.presence, tx.Now.Add(presenceLife))
		return nil
	})
}
