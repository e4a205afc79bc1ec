package workspace

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/script/internal/process"
)

// A Workspace is a runner's working copies and its keeper of processes.
type Workspace struct {
	Root string

	mu     sync.Mutex
	users  int
	keeper *process.Keeper
	copies map[string]*workingCopy // This has the latest copy of each script, by its key.
}

// Hold keeps the workspace from being removed until done is called. Each run holds it, since a run may outlast its runner.
func (w *Workspace) Hold() (done func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.users++
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.users--
		if w.users == 0 && w.keeper != nil {
			w.keeper.Close()
			_ = os.RemoveAll(w.Root)
			w.keeper, w.copies = nil, nil
		}
	}
}

// Open prepares a held workspace for a run. Until the first run, a server needs no folder and no shell.
func (w *Workspace) Open() (_ *process.Keeper, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.keeper == nil {
		if w.keeper, err = process.NewKeeper(w.Root); err != nil {
			return nil, err
		}
		w.copies = map[string]*workingCopy{}
	}
	return w.keeper, os.MkdirAll(w.ShutdownDir(), 0o700)
}

// ShutdownDir returns the folder of shutdown files. It exists before any script starts, since the WebJobs SDK watches it.
func (w *Workspace) ShutdownDir() string { return filepath.Join(w.Root, "shutdown") }

// Link makes a link to target in the folder above all working copies.
func (w *Workspace) Link(name, target string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name = filepath.Join(w.Root, name)
	if now, _ := os.Readlink(name); now != target {
		_ = os.Remove(name)
		_ = os.Symlink(target, name) // Windows does not let every user make links.
	}
}

// A Version is a script's stored bundle, the name of its entry file, and a function that acts as bundle.Unpack does.
type Version struct {
	Bundle, Entry string
	Unpack        func(dir string, intact func(name string) bool) (names []string, err error)
}

// CheckOut returns the folder of a script's version, which stays until done is called.
// If it has to restore files, it says so through remark.
func (w *Workspace) CheckOut(key string, v Version, remark func(string)) (dir string, done func(failed bool), err error) {
	w.mu.Lock()
	c, old := w.copies[key], (*workingCopy)(nil)
	if c == nil || c.bundle != v.Bundle {
		old = c
		c = &workingCopy{bundle: v.Bundle, dir: filepath.Join(w.Root, rand.Text()[:10]), known: map[string]fileState{}, removed: map[string]bool{}}
		c.users.Store(1)
		w.copies[key] = c
	}
	c.users.Add(1)
	w.mu.Unlock()
	w.leave(old)

	tried, err := c.beginRun(v, remark)
	if err != nil {
		w.leave(c)
		return "", nil, err
	}
	return c.dir, func(failed bool) {
		c.endRun(tried, failed)
		w.leave(c)
	}, nil
}

// Forget removes a deleted script's copy, once no run uses it.
func (w *Workspace) Forget(key string) {
	w.mu.Lock()
	c := w.copies[key]
	delete(w.copies, key)
	w.mu.Unlock()
	w.leave(c)
}

func (w *Workspace) leave(c *workingCopy) {
	if c != nil && c.users.Add(-1) == 0 {
		_ = os.RemoveAll(c.dir)
	}
}

// A workingCopy is a version on disk. Runs share it until another version is wanted.
//
// A change during a run is assumed to be the script's own, and stays. But a cleaner of
// temporary files may also act then. So a removal stays only while the entry file is
// there, and only if the first run to start after it does not fail.
type workingCopy struct {
	bundle, dir string
	users       atomic.Int32 // The workspace itself counts as one while this is the script's latest copy.

	mu      sync.Mutex
	running int
	known   map[string]fileState // This is how each of the bundle's items should look.
	removed map[string]bool      // These items are not restored.
	untried []string             // These were removed since the last run started.
}

// A fileState is what shows of a file without reading it. It is zero for an absent one.
type fileState struct {
	present        bool
	mode           fs.FileMode
	size, modified int64
}

func (c *workingCopy) stat(name string) fileState {
	switch info, err := os.Lstat(filepath.Join(c.dir, name)); {
	case err != nil:
		return fileState{}
	case info.IsDir():
		return fileState{present: true, mode: fs.ModeDir} // A folder's time changes with every file made in it.
	default:
		return fileState{true, info.Mode(), info.Size(), info.ModTime().UnixNano()}
	}
}

func (c *workingCopy) intact(name string) bool {
	return c.removed[name] || c.known[name].present && c.known[name] == c.stat(name)
}

// beginRun restores the bundle's files that were removed or changed while no run was
// going. It returns the removals that this run is the first to start after.
func (c *workingCopy) beginRun(v Version, remark func(string)) (tried []string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running > 0 {
		c.acceptChanges()
	}
	if !c.stat(v.Entry).present {
		clear(c.removed)
	}
	damaged := slices.DeleteFunc(slices.Sorted(maps.Keys(c.known)), c.intact)
	if len(damaged) > 0 {
		remark(fmt.Sprintf("Restoring what was removed or changed in the working copy: %d in all, such as %q", len(damaged), damaged[0]))
	}
	if len(damaged) > 0 || len(c.known) == 0 {
		names, err := v.Unpack(c.dir, c.intact)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if !c.removed[name] {
				c.known[name] = c.stat(name)
			}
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
		for _, name := range tried {
			delete(c.removed, name)
		}
	}
	c.running--
}

// acceptChanges takes the edits and removals so far as the script's own.
func (c *workingCopy) acceptChanges() {
	for name, known := range c.known {
		switch now := c.stat(name); {
		case now.present && now.mode.Type() == known.mode.Type():
			c.known[name] = now
		case !now.present && !c.removed[name]:
			c.removed[name], c.untried = true, append(c.untried, name)
		}
	}
}
