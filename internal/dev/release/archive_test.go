package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"strings"
	"testing"
	"time"
)

func TestZipHasItsFilesInOneFolder(t *testing.T) {
	a := archive{"top", time.Date(2026, 1, 2, 3, 4, 6, 0, time.UTC), []file{{"errand.exe", 0o755, []byte("MZ")}, {"docs/a.md", 0o644, []byte("# A")}}}
	var packed bytes.Buffer
	if err := a.writeZip(&packed); err != nil {
		t.Fatal(err)
	}
	unpacked, err := zip.NewReader(bytes.NewReader(packed.Bytes()), int64(packed.Len()))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range a.files {
		data, err := fs.ReadFile(unpacked, "top/"+want.name)
		if err != nil {
			t.Fatal(err)
		}
		if got := unpacked.File[i]; !bytes.Equal(data, want.data) || got.Mode() != want.mode || !got.Modified.Equal(a.modified) {
			t.Errorf("%s is %q, %v, %v", want.name, data, got.Mode(), got.Modified)
		}
	}
}

func TestRefusals(t *testing.T) {
	for target, want := range map[string]string{"linux": `unknown platform "linux"`, "linux/amd64": "the repository's root"} {
		if err := release(t.TempDir(), []string{target}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", target, err, want)
		}
	}
}

func TestModuleWithNoLicenceIsRefused(t *testing.T) {
	pkg := goPackage{Dir: t.TempDir()}
	pkg.Module.Path, pkg.Module.Dir = "example.com/bare", pkg.Dir
	if _, err := pkg.licences(); err == nil || !strings.Contains(err.Error(), "example.com/bare has no licence") {
		t.Errorf("got %v", err)
	}
}
