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
)

// Pack writes the bundle as a compressed tar. The digest that it returns depends
// only on names, contents and execute bits.
func (b *Bundle) Pack(w io.Writer) (digest string, err error) {
	compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	hash := sha256.New()
	archive := tar.NewWriter(io.MultiWriter(compressed, hash))
	content := bufio.NewReaderSize(nil, 32<<10)
	for _, name := range b.names() {
		switch e := b.entries[name]; {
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

func packFile(archive *tar.Writer, name string, e entry, content *bufio.Reader) error {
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
	if e.mode&0o100 != 0 || IsProgram(head) { // archives from Windows have no execute bits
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
