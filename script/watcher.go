package script

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/entry"
)

// A watcher deploys the scripts of a folder. It polls, since network shares and
// containers' mounts send no events, and acts on a change once two polls agree.
type watcher struct {
	*Runner
	folder   string // This names the folder among those of all servers.
	seen     map[Ref]*watched
	strays   map[Ref]bool // These have been warned of.
	polled   bool
	revision int64 // This is the revision of the scripts at the last poll.
}

// A watched is what a watcher knows of a script's folder.
type watched struct {
	last, handled uint64 // These are fingerprints, or 0 for an absent folder.
	problem       string
	// retryAt is when a refused folder is tried again though it looks the same,
	// since the cause may lie elsewhere, such as in a share that was unavailable.
	retryAt time.Time
}

const retryRefusedAfter = 30 * time.Second

func (w *watcher) run(ctx context.Context) {
	const restFactor = 20 // A huge tree gets at most a twentieth of a core.
	for rest := pollEvery; wake.Sleep(ctx, rest); {
		rest = max(2*pollEvery, restFactor*w.poll(ctx))
	}
}

// poll deploys and withdraws what has changed. It returns how long it took to list the files.
func (w *watcher) poll(ctx context.Context) time.Duration {
	started := time.Now()
	found, err := w.scan()
	took := time.Since(started)
	w.health.Report("reading the folder of scripts", err)
	if err != nil || !w.call(ctx, "reading scripts", w.compareWithStore) {
		return took
	}
	for ref := range found {
		if w.seen[ref] == nil {
			w.seen[ref] = &watched{}
		}
	}
	for ref, state := range w.seen {
		now := found[ref]
		steady := now == state.last || !w.polled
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
		if err == nil && now == 0 {
			delete(w.seen, ref)
		} else if err == nil {
			state.handled = now
		}
	}
	w.polled = true
	return took
}

// compareWithStore starts to track the stored scripts that came from this folder, since they may have
// left it while no server was watching. It also has the scripts that the store has lost deployed again.
func (w *watcher) compareWithStore(ctx context.Context) error {
	tx := w.client.db.Read(ctx)
	revision := tx.Record(keyspace.ScriptRevision).Version
	if w.polled && revision == w.revision {
		return tx.Err
	}
	defs := allDefinitions(tx)
	if tx.Err != nil {
		return tx.Err
	}
	stored := map[string]bool{}
	for _, def := range defs {
		stored[def.key()] = def.Current != nil
		if def.dropOffer(w.folder) && w.seen[def.Ref] == nil {
			w.seen[def.Ref] = &watched{}
		}
	}
	for ref, state := range w.seen {
		if !stored[ref.key()] && state.problem == "" {
			state.handled = 0
		}
	}
	w.revision = revision
	return nil
}

func (w *watcher) path(ref Ref) string {
	return filepath.Join(w.config.WatchDir, string(ref.Type), ref.Name)
}

// scan returns the fingerprint of each script's folder. It warns once of each
// thing that may be meant as a script, but lies where none is looked for.
func (w *watcher) scan() (map[Ref]uint64, error) {
	if _, err := os.Stat(w.config.WatchDir); err != nil {
		return nil, err // A lost mount is more likely than a wish to delete every script.
	}
	found, strays := map[Ref]uint64{}, map[Ref]bool{}
	for _, t := range []Type{"", Triggered, Continuous} {
		files, err := os.ReadDir(w.path(Ref{Type: t}))
		if err != nil && t != "" && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, file := range files {
			name := file.Name()
			if strings.HasPrefix(name, ".") || bundle.Litter(name) || t == "" && (Type(name) == Triggered || Type(name) == Continuous) {
				continue
			}
			ref := Ref{name, t}
			switch info, err := os.Stat(w.path(ref)); {
			case errors.Is(err, fs.ErrNotExist):
			case t != "" && (err != nil || info.IsDir()): // An unreadable folder keeps its script, and its deploy reports the error.
				found[ref] = bundle.Fingerprint(w.path(ref))
			case err == nil && (info.IsDir() || !entry.IsNative(name) || strings.EqualFold(filepath.Ext(name), ".zip")):
				strays[ref] = true
				if !w.strays[ref] {
					w.config.Logger.Warn("errand: not deployed; a script is a folder triggered/NAME or continuous/NAME in the watched folder",
						"path", w.path(ref), "watched", w.config.WatchDir)
				}
			}
		}
	}
	w.strays = strays
	return found, nil
}

// offer deploys a script's folder. It returns an error only if trying again may help.
func (w *watcher) offer(ctx context.Context, ref Ref, state *watched) error {
	problem, log := "", w.config.Logger.With("script", ref.String())
	switch d, err := w.client.deploy(ctx, ref, FromPath(w.path(ref)), origin{folder: w.folder}); {
	case errors.Is(err, errand.ErrInvalid):
		problem = refusal.Message(err)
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
			return nil // Only the case of its name has changed.
		}
	}
	w.editPresence(func(p *presence) { delete(p.Watched, ref.key()) })
	// If two servers lose the folder together, the later one must see that the other has lost it too.
	if err := w.writePresence(ctx); err != nil {
		return err
	}
	offeredElsewhere := func(p presence) bool {
		_, has := p.Watched[ref.key()]
		return has && p.Folder != w.folder
	}
	removed := false
	err := w.client.edit(ctx, ref, func(tx *txn.Tx, d *definition) (bool, error) {
		offered := d.dropOffer(w.folder)
		removed = offered && d.Current != nil && d.Current.Folder != "" && !slices.ContainsFunc(presences(tx), offeredElsewhere)
		if removed {
			*d = definition{}
		}
		return offered, nil
	})
	if err != nil || !removed {
		return err
	}
	w.config.Logger.Info("errand: removed a script whose folder has gone", "script", ref.String())
	return w.client.publish(ctx, ref)
}
