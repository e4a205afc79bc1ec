package bundle

import (
	"archive/zip"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// FromFolder lists a folder.
func FromFolder(dir string) (*Bundle, error) {
	b := newBundle()
	err := Walk(dir, func(name string, info fs.FileInfo) (err error) {
		e := item{mode: info.Mode()}
		switch {
		case e.mode.IsRegular():
			e.size, e.open = info.Size(), func() (io.ReadCloser, error) { return os.Open(filepath.Join(dir, name)) }
		case e.mode&fs.ModeSymlink != 0:
			if e.link, err = fs.ReadLink(os.DirFS(dir), name); err != nil {
				return err
			}
			e.link = filepath.ToSlash(e.link)
		}
		return b.add(name, e)
	})
	if err != nil {
		return nil, err
	}
	return b, b.checkLinks()
}

// Walk visits what a bundle takes from a folder, in order of name.
func Walk(dir string, visit func(name string, info fs.FileInfo) error) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return under(dir, err)
		case Litter(d.Name()) && d.IsDir():
			return fs.SkipDir
		case Litter(d.Name()):
			return nil
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		return visit(name, info)
	})
}

// under puts back the folder that os.DirFS leaves out of an error's path.
func under(dir string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: e.Op, Path: filepath.Join(dir, e.Path), Err: e.Err}
	}
	return err
}

// FromFile reads an archive if its name ends in .zip, and otherwise makes a bundle of the one file.
func FromFile(name string, content io.ReaderAt, size int64) (*Bundle, error) {
	switch {
	case size > MaxBytes:
		return nil, ErrTooLarge
	case strings.EqualFold(path.Ext(name), ".zip"):
		return FromZip(content, size)
	case tarName.MatchString(name):
		return nil, fmt.Errorf("%q is a tar archive, which is not unpacked; deploy a zip or a folder", name)
	case name == ".":
		return nil, errors.New("the file has no name")
	}
	b := newBundle()
	return b, b.add(name, itemOf(content, size))
}

var tarName = regexp.MustCompile(`(?i)\.(tgz|tar(\.(gz|bz2|xz|zst))?)$`)

func itemOf(content io.ReaderAt, size int64) item {
	return item{size: size, open: func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(content, 0, size)), nil }}
}

// FromZip lists an archive. The sizes that it declares can be trusted, since
// reading an entry fails past its own.
func FromZip(content io.ReaderAt, size int64) (*Bundle, error) {
	archive, err := zip.NewReader(content, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, fmt.Errorf("%w: %w", ErrBroken, err)
	}
	b := newBundle()
	for _, f := range archive.File {
		if err := b.addZipped(f); err != nil {
			return nil, err
		}
	}
	return b, b.checkLinks()
}

func (b *Bundle) addZipped(f *zip.File) error {
	const encrypted = 1
	name := f.Name
	if !utf8.ValidString(name) {
		name, _ = charmap.CodePage437.NewDecoder().String(name) // This is zip's default, and every byte is valid in it.
	}
	name = strings.ReplaceAll(name, `\`, "/")
	switch mode := f.Mode(); {
	case f.Flags&encrypted != 0:
		return fmt.Errorf("the entry %q is encrypted; make the archive without a password", name)
	case mode.IsDir() || strings.HasSuffix(name, "/"):
		return b.add(name, item{mode: fs.ModeDir})
	case mode&fs.ModeSymlink != 0:
		r, err := f.Open()
		if err != nil {
			return fmt.Errorf("reading %q: %w", name, err)
		}
		defer r.Close()
		link, err := io.ReadAll(io.LimitReader(r, maxPath+1))
		if err != nil || len(link) == 0 || len(link) > maxPath || strings.Contains(string(link), "\x00") {
			return fmt.Errorf("%w: the link %q has no valid target", ErrBroken, name)
		}
		return b.add(name, item{mode: fs.ModeSymlink, link: string(link)})
	default:
		// Archives made by piping mark a plain entry as a pipe.
		return b.add(name, item{mode: mode.Perm(), size: int64(f.UncompressedSize64), open: f.Open})
	}
}

// Fingerprint hashes a folder's listing, to notice changes without reading its files. It is never 0.
func Fingerprint(dir string) uint64 {
	hash := fnv.New64a()
	err := Walk(dir, func(name string, info fs.FileInfo) error {
		fmt.Fprintln(hash, name, info.Mode(), info.Size(), info.ModTime().UnixNano(), changeStamp(info))
		return nil
	})
	fmt.Fprint(hash, err) // A deploy of the folder will report the error.
	return hash.Sum64() | 1
}
