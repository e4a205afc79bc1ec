package bundle

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Pack writes the bundle as a compressed tar. The digest that it returns depends
// only on names, contents and execute bits.
func (b *Bundle) Pack(w io.Writer) (digest string, err error) {
	compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	hash := sha256.New()
	archive := tar.NewWriter(io.MultiWriter(compressed, hash))
	content := bufio.NewReaderSize(nil, 32<<10)
	for _, name := range b.names() {
		switch e := b.items[name]; {
		case name == ".":
		case e.mode.IsDir():
			err = archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name})
		case e.mode&fs.ModeSymlink != 0:
			err = archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: e.link})
		default:
			err = packFile(archive, name, e, content)
		}
		if err != nil {
			return "", fmt.Errorf("reading %q: %w", name, err)
		}
	}
	err = errors.Join(archive.Close(), compressed.Close())
	return hex.EncodeToString(hash.Sum(nil)), err
}

func packFile(archive *tar.Writer, name string, e item, content *bufio.Reader) error {
	r, err := e.open()
	if err != nil {
		return err
	}
	defer r.Close()
	content.Reset(r)
	head, err := content.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	header := &tar.Header{Name: name, Size: e.size, Mode: 0o644}
	if e.mode&0o100 != 0 || IsProgram(head) { // Archives from Windows have no execute bits.
		header.Mode = 0o755
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	n, err := content.WriteTo(archive)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && n != e.size {
		return errors.New("it changed while it was read")
	}
	return err
}

// Unpack writes what [Bundle.Pack] wrote into a folder, and returns the names of all its items.
// It leaves alone those for which intact reports true, and any other files in the folder.
func Unpack(r io.Reader, dir string, intact func(name string) bool) (names []string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	plain, err := gzip.NewReader(r)
	if err != nil {
		return nil, err
	}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, plain) // The checksum comes last.
			return names, err
		}
		if err == nil && !intact(header.Name) {
			err = unpackItem(root, header, archive)
		}
		if err != nil {
			return nil, err
		}
		names = append(names, header.Name)
	}
}

func unpackItem(root *os.Root, header *tar.Header, content io.Reader) error {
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
