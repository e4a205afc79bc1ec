package main

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

const mainPackage = "./cmd/errand"

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

// shipped are the paths whose tracked files go beside the binary.
var shipped = []string{"LICENSE", "README.md", "CHANGELOG.md", "docs", "deploy", "examples", "bench/README.md"}

func main() {
	log.SetFlags(0)
	out := flag.String("out", "dist", "write the archives to `DIR`")
	flag.Parse()
	targets := flag.Args()
	if len(targets) == 0 {
		targets = platforms
	}
	if err := release(*out, targets); err != nil {
		log.Fatal("release: ", err)
	}
}

func release(out string, targets []string) error {
	for _, target := range targets {
		if !slices.Contains(platforms, target) {
			return fmt.Errorf("unknown platform %q; choose from %s", target, strings.Join(platforms, ", "))
		}
	}
	if _, err := os.Stat(mainPackage); err != nil {
		return fmt.Errorf("run this from the repository's root: %w", err)
	}
	files, err := trackedFiles()
	if err != nil {
		return err
	}
	var version string
	for _, target := range targets {
		goos, goarch, _ := strings.Cut(target, "/")
		version, err = pack(out, platform{goos, goarch}, files)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
	}
	return writeChecksums(out, version)
}

type platform struct{ os, arch string }

// goTool runs the go command for the platform. Without cgo a binary needs no C library.
func (p platform) goTool(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch, "CGO_ENABLED=0")
	return output(cmd)
}

func output(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return string(text), nil
}

func trackedFiles() (files []file, err error) {
	names, err := output(exec.Command("git", append([]string{"ls-files", "-z", "--"}, shipped...)...))
	if err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00") {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		files = append(files, file{name, 0o644, data})
	}
	return files, nil
}

// pack writes one platform's archive, and returns its version.
func pack(out string, p platform, files []file) (version string, err error) {
	binary, extension, write := "errand", ".tar.gz", archive.writeTarGz
	if p.os == "windows" {
		binary, extension, write = "errand.exe", ".zip", archive.writeZip
	}
	built, err := build(p)
	if err != nil {
		return "", err
	}
	notices, err := thirdPartyNotices(p)
	if err != nil {
		return "", err
	}
	a := archive{
		folder:   fmt.Sprintf("errand_%s_%s_%s", built.version, p.os, p.arch),
		modified: built.committed,
		files:    append([]file{{binary, 0o755, built.data}, {"THIRD-PARTY-NOTICES.txt", 0o644, notices}}, files...),
	}
	var packed bytes.Buffer
	if err := errors.Join(write(a, &packed), os.MkdirAll(out, 0o755)); err != nil {
		return "", err
	}
	path := filepath.Join(out, a.folder+extension)
	fmt.Println(path)
	return built.version, os.WriteFile(path, packed.Bytes(), 0o644)
}

type executable struct {
	data      []byte
	version   string
	committed time.Time
}

func build(p platform) (e executable, err error) {
	dir, err := os.MkdirTemp("", "errand-release")
	if err != nil {
		return e, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "errand")
	if _, err := p.goTool("build", "-trimpath", "-buildvcs=true", "-ldflags=-s -w", "-o", path, mainPackage); err != nil {
		return e, err
	}
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return e, err
	}
	e.version = info.Main.Version
	committed := slices.IndexFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "vcs.time" })
	if committed < 0 {
		return e, errors.New("the binary has no version; build it in a git clone that has a commit")
	}
	e.committed, err = time.Parse(time.RFC3339, info.Settings[committed].Value)
	if err != nil {
		return e, err
	}
	e.data, err = os.ReadFile(path)
	return e, err
}

// writeChecksums covers every archive of the version in out, so that platforms can be built one by one.
func writeChecksums(out, version string) error {
	entries, err := os.ReadDir(out)
	if err != nil {
		return err
	}
	var sums []byte
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "errand_"+version+"_") || entry.IsDir() {
			continue
		}
		data, err := os.ReadFile(filepath.Join(out, entry.Name()))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), entry.Name())
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}
