package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// The limits of a bundle, unpacked.
const (
	MaxBytes = 512 << 20
	MaxFiles = 100_000

	maxPath     = 1024
	maxPathPart = 255
	maxLinkHops = 40
)

// ErrTooLarge refuses a bundle of over MaxBytes.
var ErrTooLarge = fmt.Errorf("the bundle is over the limit of %d MiB", MaxBytes>>20)

// ErrBroken refuses what is not a zip archive.
var ErrBroken = errors.New("the archive is broken")

// An item is a file, a folder or a link.
type item struct {
	mode fs.FileMode
	size int64
	link string
	open func() (io.ReadCloser, error)
}

// Bundle is a tree of files whose content is read on demand. Names have slashes,
// and the top is ".".
type Bundle struct {
	items map[string]item
	bytes int64
}

func newBundle() *Bundle { return &Bundle{items: map[string]item{".": {mode: fs.ModeDir}}} }

// Litter reports whether a name is one that a desktop or a tool leaves about.
func Litter(name string) bool {
	switch strings.ToLower(name) {
	case "__macosx", ".ds_store", "thumbs.db", "desktop.ini", ".git":
		return true
	}
	return strings.HasPrefix(name, "._")
}

func (b *Bundle) add(given string, e item) error {
	name := path.Clean(given)
	parts := strings.Split(name, "/")
	switch {
	case path.IsAbs(name) || parts[0] == ".." || len(parts[0]) == 2 && parts[0][1] == ':':
		return fmt.Errorf("the entry %q would land outside the script's folder", given)
	case len(name) > maxPath || slices.ContainsFunc(parts, func(p string) bool { return len(p) > maxPathPart }):
		return fmt.Errorf("the name of the entry %.80q is too long", given)
	case strings.Contains(name, "\x00") || !fs.ValidPath(name):
		return fmt.Errorf("the name of the entry %q is not text", given)
	case slices.ContainsFunc(parts, Litter):
		return nil
	case e.mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
		return fmt.Errorf("%q is not a file, a folder or a link", name)
	case e.size < 0 || e.size > MaxBytes-b.bytes:
		return ErrTooLarge
	}
	b.bytes += e.size
	for ; ; name, e = path.Dir(name), (item{mode: fs.ModeDir}) {
		if old, taken := b.items[name]; taken {
			if old.mode.IsDir() && e.mode.IsDir() {
				return nil
			}
			return fmt.Errorf("the name %q is used twice", name)
		}
		b.items[name] = e
		if len(b.items) > MaxFiles+1 {
			return fmt.Errorf("the bundle is over the limit of %d files", MaxFiles)
		}
	}
}

func (b *Bundle) names() []string { return slices.Sorted(maps.Keys(b.items)) }

func (b *Bundle) checkLinks() error {
	for _, name := range b.names() {
		if e := b.items[name]; e.mode&fs.ModeSymlink != 0 && !b.isVenvPython(name) {
			if _, err := b.resolve(name); err != nil {
				return fmt.Errorf("the link %q to %q %w", name, e.link, err)
			}
		}
	}
	return nil
}

// VenvMarker is the file that makes a folder a Python virtual environment.
const VenvMarker = "pyvenv.cfg"

// isVenvPython reports whether a link is a virtual environment's interpreter, which
// is by design the machine's own. Nothing is read or written through such a link.
func (b *Bundle) isVenvPython(name string) bool {
	bin := path.Dir(name)
	target := path.Base(b.items[name].link)
	return path.Base(bin) == "bin" && (strings.HasPrefix(target, "python") || strings.HasPrefix(target, "pypy")) &&
		b.IsFile(path.Join(path.Dir(bin), VenvMarker))
}

// resolve follows links a part at a time, as a kernel does: cleaning the text
// would miss a way out through another link.
func (b *Bundle) resolve(name string) (string, error) {
	outside := errors.New("leads outside the script's folder")
	at, rest := ".", strings.Split(name, "/")
	for hops := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		switch e := b.items[next]; {
		case next == ".." || path.IsAbs(e.link) || strings.ContainsAny(e.link, `\:`):
			return "", outside
		case e.mode&fs.ModeSymlink == 0:
			at = next
		case hops == maxLinkHops:
			return "", errors.New("goes round in a circle")
		default:
			hops, rest = hops+1, append(strings.Split(e.link, "/"), rest...)
		}
	}
	return at, nil
}

func (b *Bundle) target(name string) (string, item) {
	name, _ = b.resolve(name) // After an error the name is empty, and finds no item.
	return name, b.items[name]
}

// IsFile reports whether a name is a file or a link to one.
func (b *Bundle) IsFile(name string) bool {
	_, e := b.target(name)
	return e.open != nil
}

// Files returns the names of all files and links to files, sorted.
func (b *Bundle) Files() []string {
	return slices.DeleteFunc(b.names(), func(name string) bool { return !b.IsFile(name) })
}

// List returns the base names of what is directly in a folder, in the order of
// a Windows listing.
func (b *Bundle) List(dir string) (files, folders []string) {
	for name, e := range b.items {
		switch {
		case name == "." || path.Dir(name) != dir:
		case e.mode.IsDir():
			folders = append(folders, path.Base(name))
		case b.IsFile(name):
			files = append(files, path.Base(name))
		}
	}
	slices.Sort(files)
	slices.SortStableFunc(files, func(a, b string) int { return strings.Compare(strings.ToUpper(a), strings.ToUpper(b)) })
	return files, folders
}

// Read returns the first limit bytes of a file.
func (b *Bundle) Read(name string, limit int64) ([]byte, error) {
	_, e := b.target(name)
	r, err := e.open()
	if err != nil {
		return nil, fmt.Errorf("reading %q: %w", name, err)
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, limit))
	if err != nil {
		return nil, fmt.Errorf("reading %q: %w", name, err)
	}
	return data, nil
}

// Write replaces a file's content, or adds the file.
func (b *Bundle) Write(name string, data []byte) error {
	name, old := b.target(name)
	e := itemOf(bytes.NewReader(data), int64(len(data)))
	e.mode = old.mode.Perm()
	return b.replace(name, e)
}

// Overlay adds another bundle's items, which replace files of the same names.
func (b *Bundle) Overlay(top *Bundle) error {
	for _, name := range top.names() {
		if err := b.replace(name, top.items[name]); err != nil {
			return err
		}
	}
	return b.checkLinks()
}

func (b *Bundle) replace(name string, e item) error {
	if old := b.items[name]; !old.mode.IsDir() {
		delete(b.items, name)
		b.bytes -= old.size
	}
	return b.add(name, e)
}

// IsProgram reports whether content that begins with head is something that
// Linux or macOS can start: a #! script, ELF or Mach-O.
func IsProgram(head []byte) bool {
	return slices.ContainsFunc([]string{"#!", "\x7fELF", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe"}, func(magic string) bool {
		return bytes.HasPrefix(head, []byte(magic))
	})
}
