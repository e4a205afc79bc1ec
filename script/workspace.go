package script

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/process"
)

// A workspace is a runner's working copies and its keeper of processes. It is
// kept while anyone holds it, since runs may outlast [Runner.Run]. Others may
// remove any of its files at any time, so each launch looks at what is there.
type workspace struct {
	client *Client
	root   string

	mu     sync.Mutex
	users  int
	keeper *process.Keeper
	copies map[string]*workingCopy // the latest of each script, by key
}

// A workingCopy is a version on disk. Runs share it until another version is wanted.
//
// What changes during a run is taken for the script's own doing, and stays. But a
// cleaner may also strike then. So a removal stays only while the entry file is
// there, and only if the first run to start after it does not fail.
type workingCopy struct {
	bundle string
	entry  string // see release.entryPath
	users  int    // with the workspace itself, while it is the latest; under its mu

	mu      sync.Mutex
	files   bundle.Copy
	running int
	untried []string // the removals since the last start
}

// hold keeps the workspace, once it is open, as it is until release.
func (w *workspace) hold() (release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.users++
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.users--
		if w.users == 0 && w.keeper != nil {
			w.keeper.Close()
			_ = os.RemoveAll(w.root)
			w.keeper, w.copies = nil, nil
		}
	}
}

// open comes before each launch, so that a server without scripts needs no folder and no shell.
func (w *workspace) open() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.keeper == nil {
		if w.keeper, err = process.NewKeeper(w.root); err != nil {
			return err
		}
		w.copies = map[string]*workingCopy{}
	}
	return os.MkdirAll(w.shutdownDir(), 0o700)
}

// shutdownDir exists before any script starts, since the WebJobs SDK watches it.
func (w *workspace) shutdownDir() string { return filepath.Join(w.root, "shutdown") }

// link has a name above all working copies lead to target.
func (w *workspace) link(name, target string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name = filepath.Join(w.root, name)
	if now, _ := os.Readlink(name); now != target {
		_ = os.Remove(name)
		_ = os.Symlink(target, name) // some Windows users may make no link
	}
}

// checkOut returns the folder of a release, which stays until done is called. It
// tells of files that it had to put back.
func (w *workspace) checkOut(ctx context.Context, ref Ref, r *release, tell func(string)) (dir string, done func(failed bool), err error) {
	w.mu.Lock()
	c, old := w.copies[ref.key()], (*workingCopy)(nil)
	if c == nil || c.bundle != r.Bundle {
		c, old = &workingCopy{bundle: r.Bundle, entry: r.entryPath(), users: 1, files: bundle.Copy{Dir: filepath.Join(w.root, rand.Text()[:10])}}, c
		w.copies[ref.key()] = c
	}
	c.users++
	w.mu.Unlock()
	w.leave(old)

	tried, err := c.beginRun(ctx, w.client, r, tell)
	if err != nil {
		w.leave(c)
		return "", nil, err
	}
	return c.files.Dir, func(failed bool) {
		c.endRun(tried, failed)
		w.leave(c)
	}, nil
}

// beginRun puts back the bundle's files that went or changed while no run was
// going. It returns the removals that this run is the first to start after.
func (c *workingCopy) beginRun(ctx context.Context, client *Client, r *release, tell func(string)) (tried []string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running > 0 {
		c.acceptChanges()
	}
	if !c.files.Has(c.entry) {
		c.files.RejectAllRemovals()
	}
	damaged := c.files.Damaged()
	if len(damaged) > 0 {
		tell(fmt.Sprintf("Restoring what was removed or changed in the working copy: %d in all, such as %q", len(damaged), damaged[0]))
	}
	if len(damaged) > 0 || !c.files.Unpacked() {
		if err := client.download(ctx, r, &c.files); err != nil {
			return nil, err
		}
	}
	c.running++
	tried, c.untried = c.untried, nil
	return tried, nil
}

func (c *workingCopy) endRun(tried []string, failed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.acceptChanges()
	if failed {
		c.files.RejectRemovals(tried)
	}
	c.running--
}

func (c *workingCopy) acceptChanges() {
	c.files.AcceptEdits()
	c.untried = append(c.untried, c.files.AcceptRemovals()...)
}

// forget lets go of a deleted script's copy.
func (w *workspace) forget(key string) {
	w.mu.Lock()
	c := w.copies[key]
	delete(w.copies, key)
	w.mu.Unlock()
	w.leave(c)
}

func (w *workspace) leave(c *workingCopy) {
	if c == nil {
		return
	}
	w.mu.Lock()
	c.users--
	unused := c.users == 0
	w.mu.Unlock()
	if unused {
		_ = os.RemoveAll(c.files.Dir)
	}
}
