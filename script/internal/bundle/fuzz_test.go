package bundle

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// zipOf makes an archive from lines that each name a file, or a link as "name>target".
func zipOf(listing string) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for line := range strings.SplitSeq(listing, "\n") {
		name, content, isLink := strings.Cut(line, ">")
		header := &zip.FileHeader{Name: name}
		if isLink {
			header.SetMode(fs.ModeSymlink | 0o777)
		}
		if file, err := w.CreateHeader(header); err == nil {
			_, _ = file.Write([]byte(content)) // a folder takes none
		}
	}
	_ = w.Close()
	return archive.Bytes()
}

var listings = []string{
	"run.sh\nlib/\nlib/a\nalias>lib/a", `dir\file`, "../out", "/abs", "C:/x", "a\na", "a\na/b", ".", "caf\x82", "__MACOSX/x",
	"up>..", "a/b>..\na/c>b/..", "a>b\nb>a", "link>dir\nlink/file", "self>.\nx>self/self/y",
}

func FuzzPaths(f *testing.F) {
	for _, listing := range listings {
		f.Add(listing)
	}
	f.Fuzz(func(t *testing.T, listing string) { checkArchive(t, zipOf(listing)) })
}

func FuzzZip(f *testing.F) {
	whole := zipOf(listings[0])
	for _, seed := range [][]byte{whole, whole[:len(whole)/2], whole[10:], nil} {
		f.Add(seed)
	}
	f.Fuzz(checkArchive)
}

// checkArchive checks that an archive which is accepted unpacks, with no link
// that leads out, to a folder that packs the same.
func checkArchive(t *testing.T, archive []byte) {
	b, err := FromZip(bytes.NewReader(archive), int64(len(archive)))
	if err != nil || b.bytes > 1<<20 {
		return
	}
	var packed bytes.Buffer
	digest, err := b.Pack(&packed)
	if err != nil {
		return
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err == nil {
		_, err = Unpack(&packed, dir, func(string) bool { return false })
	}
	if err != nil && os.PathSeparator == '\\' {
		t.Skipf("Windows allows fewer names, and few users to make links: %v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	for _, name := range b.names() {
		if target, err := filepath.EvalSymlinks(filepath.Join(dir, name)); err == nil && !strings.HasPrefix(target, dir) {
			t.Fatalf("%q leads to %q", name, target)
		}
	}
	unpacked, err := FromFolder(dir)
	if err != nil {
		t.Fatal(err)
	}
	if again, err := unpacked.Pack(&packed); again != digest {
		t.Fatalf("%q was unpacked as %q, %v", b.names(), unpacked.names(), err)
	}
}

func FuzzUnpack(f *testing.F) {
	whole := zipOf(listings[0])
	var packed bytes.Buffer
	b, err := FromZip(bytes.NewReader(whole), int64(len(whole)))
	if err == nil {
		_, err = b.Pack(&packed)
	}
	if err != nil {
		f.Fatal(err)
	}
	f.Add(packed.Bytes())
	f.Add(packed.Bytes()[:packed.Len()-4])
	f.Fuzz(func(t *testing.T, stream []byte) {
		outer := t.TempDir()
		dir := filepath.Join(outer, "script")
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		_, err := Unpack(bytes.NewReader(stream), dir, func(string) bool { return false })
		if err == nil && len(stream) < packed.Len() && bytes.HasPrefix(packed.Bytes(), stream) {
			t.Error("a stream that was cut short is accepted")
		}
		if beside, _ := os.ReadDir(outer); len(beside) != 1 {
			t.Errorf("it wrote outside its folder: %v", beside)
		}
	})
}
