package script

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/errand/errand/script/internal/bundle"
)

// MaxBundleBytes is the most bytes that a script's files may have, packed or unpacked.
const MaxBundleBytes = bundle.MaxBytes

// Source is the files of a deploy.
type Source struct {
	// with passes the files to use, and frees what it took for them afterwards.
	with func(use func(*bundle.Bundle) error) error
}

// FromPath reads a folder, a file whose name ends in .zip, or any other single file.
func FromPath(name string) Source {
	return Source{func(use func(*bundle.Bundle) error) error {
		info, err := os.Stat(name)
		switch {
		case err != nil:
			return invalid("%w", err)
		case info.IsDir():
			b, err := bundle.FromFolder(name)
			if err != nil {
				return invalid("%w", err)
			}
			return use(b)
		case !info.Mode().IsRegular():
			return invalid("%q is not a file or a folder", name)
		}
		file, err := os.Open(name)
		if err != nil {
			return invalid("%w", err)
		}
		defer file.Close()
		return useFile(filepath.Base(name), file, info.Size(), use)
	}}
}

// FromReader reads an upload: an archive if its name ends in .zip, and otherwise one
// file. Folders in the name are dropped.
func FromReader(name string, content io.Reader) Source {
	return Source{func(use func(*bundle.Bundle) error) error {
		return withTempFile(func(file *os.File) error {
			size, err := io.Copy(file, io.LimitReader(content, MaxBundleBytes+1))
			if err != nil {
				return fmt.Errorf("receiving the file: %w", err)
			}
			return useFile(path.Base(strings.ReplaceAll(name, `\`, "/")), file, size, use)
		})
	}}
}

// FromZip reads an uploaded archive.
func FromZip(content io.Reader) Source { return FromReader(".zip", content) }

// edited returns the source with a change to its files.
func (s Source) edited(edit func(*bundle.Bundle) error) Source {
	return Source{func(use func(*bundle.Bundle) error) error {
		return s.with(func(b *bundle.Bundle) error {
			if err := edit(b); err != nil {
				return invalid("%w", err)
			}
			return use(b)
		})
	}}
}

var tarName = regexp.MustCompile(`(?i)\.(tgz|tar(\.(gz|bz2|xz|zst))?)$`)

func useFile(name string, content io.ReaderAt, size int64, use func(*bundle.Bundle) error) (err error) {
	var b *bundle.Bundle
	switch {
	case size > MaxBundleBytes:
		err = bundle.ErrTooLarge
	case strings.EqualFold(path.Ext(name), ".zip"):
		b, err = bundle.FromZip(content, size)
	case tarName.MatchString(name):
		err = fmt.Errorf("%q is a tar archive, which is not unpacked; deploy a zip or a folder", name)
	case name == ".":
		err = errors.New("the file has no name")
	default:
		b, err = bundle.FromFile(name, content, size)
	}
	if err != nil {
		return invalid("%w", err)
	}
	return use(b)
}

func withTempFile(use func(*os.File) error) error {
	file, err := os.CreateTemp("", "errand-bundle-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	return use(file)
}
