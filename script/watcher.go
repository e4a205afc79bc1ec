package script

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/records"
	"github.com/errand/errand/store"
)

// A watcher deploys the scripts of a folder. It polls, since network shares and
// containers' mounts send no events, and acts on a change once two looks agree.
type watcher struct {
	*Runner
	origin string // names the folder among those of all servers
	seen   map[Ref]*watched
	strays []string // as of the last look
	looked bool
	// revision is the version of the record that changes with every script, as of the last look.
	revision int64
}

// watched is what a watcher knows of a script's folder.
type watched struct {
	last, handled uint64 // fingerprints; 0 is absent
	problem       string
	// retryAt is when a refused folder is tried again though it looks the same,
	// since the cause may lie elsewhere: in a share that was away, for one.
	retryAt time.Time
}

const retryRefusedAfter = 30 * time.Second

func (w *watcher) run(ctx context.Context) {
	const restFactor = 20 // a huge tree gets at most a twentieth of a core
	for rest := pollEvery; wake.Sleep(ctx, rest); {
		rest = max(2*pollEvery, restFactor*w.look(ctx))
	}
}

// look returns how long it took to list the files.
func (w *watcher) look(ctx context.Context) time.Duration {
	started := time.Now()
	found, err := w.scan()
	took := time.Since(started)
	w.health.Report("reading the folder of scripts", err)
	if err != nil || !w.call(ctx, "reading scripts", w.compareWithStore) {
		return took
	}
	w.warnOfStrays()
	for ref := range found {
		if w.seen[ref] == nil {
			w.seen[ref] = &watched{}
		}
	}
	for ref, state := range w.seen {
		now := found[ref]
		steady := now == state.last || !w.looked
		state.last = now
		done := now != 0 && now == state.handled && (state.problem == "" || time.Now().Before(state.retryAt))
		if !steady || done {
			continue
		}
		if now == 0 {
			err = w.withdraw(ctx, ref, found)
		} else {
			err = w.offer(ctx, ref, state)
		}
		if ctx.Err() != nil {
			break
		}
		w.health.Report("deploying from the folder of scripts", err)
		if err != nil {
			continue
		}
		state.handled = now
		if now == 0 {
			delete(w.seen, ref)
		}
	}
	w.looked = true
	return took
}

// compareWithStore finds the scripts that the store has from this folder, which
// may have gone from it while no server looked, and those that the store has lost.
func (w *watcher) compareWithStore(ctx context.Context) error {
	revision, err := w.client.store.Records(ctx, []string{revisionKey})
	if err != nil || w.looked && revision[0].Version == w.revision {
		return err
	}
	defs, err := records.LoadAll[definition](ctx, w.client.store, scriptPrefix)
	if err != nil {
		return err
	}
	stored := map[string]bool{}
	for _, def := range defs {
		ref := def.Value.Ref
		stored[ref.key()] = def.Value.Current != nil
		if def.Value.dropOffer(w.origin) && w.seen[ref] == nil {
			w.seen[ref] = &watched{}
		}
	}
	for ref, state := range w.seen {
		if !stored[ref.key()] && state.problem == "" {
			state.handled = 0
		}
	}
	w.revision = revision[0].Version
	return nil
}

func (w *watcher) path(ref Ref) string {
	return filepath.Join(w.config.WatchDir, string(ref.Type), ref.Name)
}

func (w *watcher) scan() (map[Ref]uint64, error) {
	if _, err := os.Stat(w.config.WatchDir); err != nil {
		return nil, err // more likely a lost mount than the wish to delete everything
	}
	found := map[Ref]uint64{}
	for _, t := range []Type{Triggered, Continuous} {
		entries, err := os.ReadDir(w.path(Ref{Type: t}))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, e := range entries {
			ref := Ref{e.Name(), t}
			// What cannot be looked at is not gone: its script stays, and the deploy says why.
			info, err := os.Stat(w.path(ref))
			absent := errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir()
			if !absent && !hidden(ref.Name) {
				found[ref] = fingerprint(w.path(ref))
			}
		}
	}
	return found, nil
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") || bundle.Litter(name) }

// warnOfStrays tells once of each thing that may be meant as a script, but lies where none is looked for.
func (w *watcher) warnOfStrays() {
	var strays []string
	for _, t := range []Type{"", Triggered, Continuous} {
		entries, _ := os.ReadDir(w.path(Ref{Type: t})) // scan reports what cannot be read
		for _, e := range entries {
			name := e.Name()
			if hidden(name) || t == "" && (Type(name) == Triggered || Type(name) == Continuous) {
				continue
			}
			path := w.path(Ref{name, t})
			looksRunnable := !isNative(name) || hasExtension(name, ".zip")
			if info, err := os.Stat(path); err == nil && (info.IsDir() && t == "" || !info.IsDir() && looksRunnable) {
				strays = append(strays, path)
			}
		}
	}
	for _, path := range strays {
		if !slices.Contains(w.strays, path) {
			w.config.Logger.Warn("errand: not deployed; a script is a folder triggered/NAME or continuous/NAME in the watched folder",
				"path", path, "watched", w.config.WatchDir)
		}
	}
	w.strays = strays
}

func fingerprint(dir string) uint64 {
	hash := fnv.New64a()
	err := bundle.Walk(dir, func(name string, info fs.FileInfo) error {
		fmt.Fprintln(hash, name, info.Mode(), info.Size(), info.ModTime().UnixNano(), changeStamp(info))
		return nil
	})
	fmt.Fprint(hash, err) // the deploy will report it
	return hash.Sum64() | 1
}

// offer returns an error only if trying again may help.
func (w *watcher) offer(ctx context.Context, ref Ref, state *watched) error {
	problem, log := "", w.config.Logger.With("script", ref.String())
	switch d, err := w.client.deploy(ctx, ref, FromPath(w.path(ref)), origin{folder: w.origin}); {
	case errors.Is(err, errand.ErrInvalid):
		problem = lifecycle.Message(err)
		if problem != state.problem {
			log.Error("errand: a script's folder cannot be deployed", "error", problem)
		}
	case err != nil:
		return err
	case d.Changed:
		log.Info("errand: deployed a script", "entry", d.Entry)
		for _, warning := range d.Warnings {
			log.Warn("errand: " + warning)
		}
	}
	state.problem, state.retryAt = problem, time.Now().Add(retryRefusedAfter)
	w.editPresence(func(p *presence) { p.Watched[ref.key()] = watchedState{ref, problem} })
	return nil
}

// withdraw removes a script whose folder has gone, unless its version came from
// elsewhere than a folder or another live server's folder has it. Its runs stay.
func (w *watcher) withdraw(ctx context.Context, ref Ref, found map[Ref]uint64) error {
	for other := range found {
		if other.key() == ref.key() {
			return nil // only its case has changed
		}
	}
	c := w.client
	w.editPresence(func(p *presence) { delete(p.Watched, ref.key()) })
	// Of two servers that lose a folder together, the later must see that the other has.
	if err := w.writePresence(ctx); err != nil {
		return err
	}
	servers, err := c.presences(ctx)
	if err != nil {
		return err
	}
	elsewhere := slices.ContainsFunc(servers, func(p presence) bool {
		_, has := p.Watched[ref.key()]
		return has && p.Folder != w.origin
	})
	return records.UntilSettled(ctx, func() error {
		def, err := records.LoadOrReset[definition](ctx, c.store, scriptKey(ref))
		switch {
		case err != nil || !def.Value.dropOffer(w.origin):
			return err
		case elsewhere || def.Value.Current.Folder == "":
			return c.announce(ctx, store.Change{PutRecords: []store.Record{def.Encoded()}})
		}
		if err := c.announce(ctx, removal(ref, &def)); err != nil {
			return err
		}
		w.config.Logger.Info("errand: removed a script whose folder has gone", "script", ref.String())
		return c.publish(ctx, ref)
	})
}
