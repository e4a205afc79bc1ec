package script

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/chunks"
)

// MaxBundleBytes is the most bytes that a script's files may have, packed or unpacked.
const MaxBundleBytes = bundle.MaxBytes

// Source is the files of a deploy.
type Source struct {
	// with passes the files to use, and afterwards frees any temporary file.
	with func(use func(*bundle.Bundle) error) error
}

// FromPath reads a folder, a file whose name ends in .zip, or any other single file.
func FromPath(name string) Source {
	return Source{func(use func(*bundle.Bundle) error) error {
		info, err := os.Stat(name)
		switch {
		case err != nil:
			return refusal.Invalid("%w", err)
		case info.IsDir():
			return opened(bundle.FromFolder(name)).with(use)
		case !info.Mode().IsRegular():
			return refusal.Invalid("%q is not a file or a folder", name)
		}
		file, err := os.Open(name)
		if err != nil {
			return refusal.Invalid("%w", err)
		}
		defer file.Close()
		return opened(bundle.FromFile(filepath.Base(name), file, info.Size())).with(use)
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
			return opened(bundle.FromFile(path.Base(strings.ReplaceAll(name, `\`, "/")), file, size)).with(use)
		})
	}}
}

// FromZip reads an uploaded archive.
func FromZip(content io.Reader) Source { return FromReader(".zip", content) }

// edited returns the source with a change to its files.
func (s Source) edited(edit func(*bundle.Bundle) error) Source {
	return Source{func(use func(*bundle.Bundle) error) error {
		return s.with(func(b *bundle.Bundle) error { return opened(b, edit(b)).with(use) })
	}}
}

// opened returns a bundle as a source, which refuses the deploy if there was an error in making the bundle.
func opened(b *bundle.Bundle, err error) Source {
	return Source{func(use func(*bundle.Bundle) error) error {
		if err != nil {
			return refusal.Invalid("%w", err)
		}
		return use(b)
	}}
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

// stored returns the files of a release as a source.
func (c *Client) stored(ctx context.Context, r *release) Source {
	return Source{func(use func(*bundle.Bundle) error) error {
		dir, err := os.MkdirTemp("", "errand-bundle-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if _, err := chunks.Unpack(ctx, c.db, r.Bundle, r.Digest, dir, func(string) bool { return false }); err != nil {
			return err
		}
		return FromPath(dir).with(use)
	}}
}
