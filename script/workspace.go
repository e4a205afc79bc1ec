package script

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"github.com/errand/errand/script/internal/process"
)

// A workspace is a runner's working copies and its keeper of processes. It is
// kept while anyone holds it, since runs may outlast [Runner.Run].
type workspace struct {
	client *Client
	parent string

	mu     sync.Mutex
	users  int
	root   string
	keeper *process.Keeper
	copies map[string]*workingCopy // the latest of each script, by key
}

// A workingCopy is a version on disk. Runs share it until another version is wanted.
type workingCopy struct {
	bundle string
	users  int // with the workspace itself, while it is the latest; under its mu

	mu  sync.Mutex
	dir string // empty until unpacked
}

// hold keeps the workspace, once it is open, as it is until release.
func (w *workspace) hold() (release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.users++
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.users--; w.users == 0 && w.keeper != nil {
			w.keeper.Close()
			_ = os.RemoveAll(w.root)
			w.keeper, w.copies = nil, nil
		}
	}
}

// open waits for the first script, so that a server without any needs no folder and no shell.
func (w *workspace) open() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.keeper != nil {
		return nil
	}
	if err := os.MkdirAll(w.parent, 0o700); err != nil {
		return err
	}
	if w.root, err = os.MkdirTemp(w.parent, ""); err != nil {
		return err
	}
	w.copies = map[string]*workingCopy{}
	if err = os.Mkdir(w.shutdownDir(), 0o700); err == nil {
		w.keeper, err = process.NewKeeper(w.root)
	}
	if err != nil {
		_ = os.RemoveAll(w.root)
	}
	return err
}

// shutdownDir exists before any script starts, since the WebJobs SDK watches it.
func (w *workspace) shutdownDir() string { return filepath.Join(w.root, "shutdown") }

// checkOut returns the folder of a release, which stays until done is called.
func (w *workspace) checkOut(ctx context.Context, ref Ref, r *release) (dir string, done func(), err error) {
	w.mu.Lock()
	c, old := w.copies[ref.key()], (*workingCopy)(nil)
	if c == nil || c.bundle != r.Bundle {
		c, old = &workingCopy{bundle: r.Bundle, users: 1}, c
		w.copies[ref.key()] = c
	}
	c.users++
	w.mu.Unlock()
	w.leave(old)

	if dir, err = w.unpack(ctx, c, r); err != nil {
		w.leave(c)
		return "", nil, err
	}
	return dir, func() { w.leave(c) }, nil
}

func (w *workspace) unpack(ctx context.Context, c *workingCopy, r *release) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dir != "" {
		if _, err := os.Stat(filepath.Join(c.dir, r.Dir, r.entry().File)); err == nil {
			return c.dir, nil
		}
		_ = os.RemoveAll(c.dir) // a run has damaged it
	}
	dir, err := os.MkdirTemp(w.root, "")
	if err != nil {
		return "", err
	}
	if err := w.client.download(ctx, r, dir); err != nil {
		_ = os.RemoveAll(dir)
		return "", err
	}
	c.dir = dir
	return dir, nil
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
		_ = os.RemoveAll(c.dir)
	}
}
