package bundle

import (
	"archive/zip"
	"bufio"
	"bytes"
	"io"
	"strings"
)

// MayMention reports whether a file holds an ASCII text, also in UTF-16, as .NET
// programs do, or within a zip such as a jar. What cannot be searched may hold it.
func (b *Bundle) MayMention(text string) bool {
	s := search{narrow: []byte(text), wide: []byte(strings.Join(strings.Split(text, ""), "\x00")), unzipLeft: MaxBytes}
	for _, e := range b.items {
		if e.open != nil && s.file(e.open, e.size, 0) {
			return true
		}
	}
	return false
}

type search struct {
	narrow, wide []byte
	unzipLeft    uint64 // It may take this many more bytes out of archives.
}

func (s *search) file(open func() (io.ReadCloser, error), size int64, depth int) bool {
	const window = 256 << 10
	r, err := open()
	if err != nil {
		return true
	}
	defer r.Close()
	content := bufio.NewReaderSize(r, int(min(size+1, window)))
	if head, _ := content.Peek(4); string(head) == "PK\x03\x04" {
		return s.archive(content, size, depth)
	}
	for {
		data, err := content.Peek(content.Size())
		switch {
		case bytes.Contains(data, s.narrow) || bytes.Contains(data, s.wide):
			return true
		case err != nil:
			return err != io.EOF
		case len(data) <= len(s.wide): // The file has grown since it was listed.
			return true
		}
		_, _ = content.Discard(len(data) - len(s.wide)) // The rest may begin a match.
	}
}

func (s *search) archive(content io.Reader, size int64, depth int) bool {
	const (
		largest = 64 << 20 // An archive is held in memory.
		deepest = 2        // A jar may hold its libraries' jars.
	)
	if size > largest || depth == deepest {
		return true
	}
	data, err := io.ReadAll(io.LimitReader(content, size))
	if err != nil {
		return true
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return true
	}
	for _, f := range archive.File {
		if f.UncompressedSize64 > s.unzipLeft {
			return true
		}
		s.unzipLeft -= f.UncompressedSize64
		if s.file(f.Open, int64(f.UncompressedSize64), depth+1) {
			return true
		}
	}
	return false
}
