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
type workingCopy struct {
	bundle string
	users  int // with the workspace itself, while it is the latest; under its mu

	mu      sync.Mutex
	files   bundle.Copy
	running int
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

// checkOut returns the folder of a release, which stays until done is called. It
// tells of files that it had to put back.
func (w *workspace) checkOut(ctx context.Context, ref Ref, r *release, tell func(string)) (dir string, done func(), err error) {
	w.mu.Lock()
	c, old := w.copies[ref.key()], (*workingCopy)(nil)
	if c == nil || c.bundle != r.Bundle {
		c, old = &workingCopy{bundle: r.Bundle, users: 1, files: bundle.Copy{Dir: filepath.Join(w.root, rand.Text()[:10])}}, c
		w.copies[ref.key()] = c
	}
	c.users++
	w.mu.Unlock()
	w.leave(old)

	if err := c.beginRun(ctx, w.client, r, tell); err != nil {
		w.leave(c)
		return "", nil, err
	}
	return c.files.Dir, func() {
		c.endRun()
		w.leave(c)
	}, nil
}

// beginRun puts back the bundle's files that are missing, or that changed while no run was going.
func (c *workingCopy) beginRun(ctx context.Context, client *Client, r *release, tell func(string)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running > 0 {
		c.files.AcceptEdits()
	}
	damaged := c.files.Damaged()
	if len(damaged) > 0 {
		tell(fmt.Sprintf("Restoring what was removed or changed in the working copy: %d in all, such as %q", len(damaged), damaged[0]))
	}
	if len(damaged) > 0 || !c.files.Unpacked() {
		if err := client.download(ctx, r, &c.files); err != nil {
			return err
		}
	}
	c.running++
	return nil
}

// endRun lets a script keep what it wrote to its own files.
func (c *workingCopy) endRun() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.files.AcceptEdits()
	c.running--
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
