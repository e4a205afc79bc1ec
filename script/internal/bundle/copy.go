package bundle

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// A Copy is a bundle unpacked in a folder. It remembers how each of the bundle's
// entries last looked, and so can tell what has been removed or changed since.
// It leaves other files in the folder alone.
type Copy struct {
	Dir   string
	known map[string]look // nil until it has been unpacked
	// removed has the entries that are not to be put back.
	removed map[string]bool
}

// A look is what shows of an entry without reading it. An absent entry has the zero look.
type look struct {
	present  bool
	mode     fs.FileMode
	size     int64
	modified int64
}

func (c *Copy) look(name string) look {
	switch info, err := os.Lstat(filepath.Join(c.Dir, name)); {
	case err != nil:
		return look{}
	case info.IsDir():
		return look{present: true, mode: fs.ModeDir} // its time changes with every file made in it
	default:
		return look{true, info.Mode(), info.Size(), info.ModTime().UnixNano()}
	}
}

func (c *Copy) intact(name string) bool {
	known := c.known[name]
	return c.removed[name] || known.present && known == c.look(name)
}

// Damaged returns the names of the entries that [Copy.Unpack] would write again.
func (c *Copy) Damaged() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.known)), c.intact)
}

// Unpacked reports whether [Copy.Unpack] has succeeded once.
func (c *Copy) Unpacked() bool { return c.known != nil }

// AcceptEdits takes the present content of the files that are still there as right.
func (c *Copy) AcceptEdits() {
	for name, known := range c.known {
		if now := c.look(name); now.present && now.mode.Type() == known.mode.Type() {
			c.known[name] = now
		}
	}
}

// Has reports whether an entry is on the disk.
func (c *Copy) Has(name string) bool { return c.look(name).present }

// AcceptRemovals lets the entries that are gone stay gone, and returns those that it did not know of.
func (c *Copy) AcceptRemovals() (names []string) {
	for name := range c.known {
		if !c.removed[name] && !c.Has(name) {
			c.removed[name] = true
			names = append(names, name)
		}
	}
	return names
}

// RejectRemovals undoes [Copy.AcceptRemovals] for some entries.
func (c *Copy) RejectRemovals(names []string) {
	for _, name := range names {
		delete(c.removed, name)
	}
}

// RejectAllRemovals undoes [Copy.AcceptRemovals].
func (c *Copy) RejectAllRemovals() { clear(c.removed) }

// Unpack reads what [Bundle.Pack] wrote, and writes each entry that is not intact.
func (c *Copy) Unpack(r io.Reader) error {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	plain, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	known := map[string]look{}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && !c.intact(header.Name) {
			err = unpackEntry(root, header, archive)
		}
		if err != nil {
			return err
		}
		known[header.Name] = c.look(header.Name)
		if c.removed[header.Name] {
			known[header.Name] = c.known[header.Name]
		}
	}
	if _, err := io.Copy(io.Discard, plain); err != nil { // the checksum comes last
		return err
	}
	if !c.Unpacked() {
		c.removed = map[string]bool{}
	}
	c.known = known
	return nil
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	if err := root.RemoveAll(header.Name); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(header.Name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, header.Name)
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, header.FileInfo().Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
