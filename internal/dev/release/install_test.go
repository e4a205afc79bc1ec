//go:build unix && slow

package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// TestWaysToGetErrand follows the README as a new user would.
func TestWaysToGetErrand(t *testing.T) {
	clone := taggedClone(t)
	// With the release's own settings, all three builds share one set of compiled packages.
	t.Setenv("CGO_ENABLED", "0")
	t.Setenv("GOFLAGS", "-trimpath -modcacherw")
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "ERRAND_") {
			t.Setenv(name, "") // a developer's own store must stay out of this
		}
	}

	t.Run("go install", func(t *testing.T) {
		bin, work := t.TempDir(), t.TempDir()
		t.Setenv("GOBIN", bin)
		run(t, clone, "go", "install", mainPackage)
		check(t, os.CopyFS(filepath.Join(work, "examples/jobs"), os.DirFS(filepath.Join(clone, "examples/jobs"))))
		serveExamples(t, work, filepath.Join(bin, "errand"))
	})
	t.Run("archive", func(t *testing.T) {
		dir := unpackRelease(t, clone)
		binary := filepath.Join(dir, "errand")
		serveExamples(t, dir, binary)
		wantText(t, readFile(t, dir, "LICENSE"), "MIT License")
		wantText(t, readFile(t, dir, "README.md"), "# errand")
		wantNotices(t, readFile(t, dir, "THIRD-PARTY-NOTICES.txt"), binary)
		if runtime.GOOS == "linux" {
			wantStatic(t, binary)
		}
		t.Run("systemd unit", func(t *testing.T) { verifyUnit(t, readFile(t, dir, "deploy/errand.service"), binary) })
	})
	t.Run("go get", func(t *testing.T) {
		dir := buildReadmeProgram(t, clone)
		program := start(t, dir, "./hello")
		for _, name := range []string{"now", "after the first", "later", "again"} {
			program.await("hello, " + name)
		}
		program.interrupt()

		linked := strings.Fields(run(t, dir, "go", "list", "-deps"))
		if !slices.Contains(linked, module+"/store/sqlitestore") {
			t.Errorf("its store is not among %v", linked)
		}
		for _, pkg := range linked {
			if unwanted.MatchString(pkg) {
				t.Errorf("the README's program links %s", pkg)
			}
		}
	})
}

// unwanted matches the other stores, and web, Azure and telemetry code.
var unwanted = regexp.MustCompile(`errand/(store/(mem|pg|redis|any)store|web|script|trigger|telemetry)|` +
	`pgx|redis|^net/http|^html/template|huma/|(?i:azure)|opentelemetry|prometheus`)

// serveExamples runs the README's first command in dir, and uses what it serves.
func serveExamples(t *testing.T, dir, errand string) {
	t.Helper()
	wantText(t, run(t, dir, errand, "version"), "errand "+tag+" ")

	server := start(t, dir, errand, "serve", "--jobs", "examples/jobs", "--listen", "127.0.0.1:0")
	jar, err := cookiejar.New(nil)
	check(t, err)
	browser := http.Client{Jar: jar, Timeout: patience}
	address := server.await("Dashboard: ")
	token := readFile(t, "/", server.await("Sign in with the token in "))
	response, err := browser.PostForm(address+"signin", url.Values{"token": {token}})
	check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	check(t, err)
	wantText(t, string(page), "Overview")

	run(t, dir, errand, "scripts", "run", "greet", "--wait", "--", "Ada")
	wantText(t, run(t, dir, errand, "scripts", "logs", "greet"), "Hello, Ada!")
	start(t, dir, errand, "scripts", "logs", "-f", "heartbeat").await("Alive for 0 s")
	wantText(t, run(t, dir, errand, "schedules", "list"), "script:disk-report")
	server.interrupt()
}

// unpackRelease builds this platform's archive, checks its sum and returns the folder in it.
func unpackRelease(t *testing.T, clone string) string {
	t.Helper()
	out := t.TempDir()
	t.Chdir(clone)
	check(t, release(out, []string{runtime.GOOS + "/" + runtime.GOARCH}))

	folder := fmt.Sprintf("errand_%s_%s_%s", tag, runtime.GOOS, runtime.GOARCH)
	name := folder + ".tar.gz"
	want := fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(readFile(t, out, name))), name)
	if got := readFile(t, out, "SHA256SUMS"); got != want {
		t.Errorf("SHA256SUMS is %q, want %q", got, want)
	}
	run(t, out, "tar", "-xzf", name)
	return filepath.Join(out, folder)
}

func wantNotices(t *testing.T, notices, binary string) {
	t.Helper()
	wantText(t, notices, "The Go Authors", "idiomorph.LICENSE", "uPlot.LICENSE", "SIL OPEN FONT LICENSE")
	info, err := buildinfo.ReadFile(binary)
	check(t, err)
	for _, dependency := range info.Deps {
		wantText(t, notices, dependency.Path+" "+dependency.Version+": ")
	}
}

func wantStatic(t *testing.T, binary string) {
	t.Helper()
	file, err := elf.Open(binary)
	check(t, err)
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary needs a dynamic loader")
	}
}

func verifyUnit(t *testing.T, unit, binary string) {
	t.Helper()
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("install systemd to check the unit")
	}
	dir := t.TempDir()
	unit = strings.ReplaceAll(unit, "/usr/local/bin/errand", binary)
	check(t, os.WriteFile(filepath.Join(dir, "errand.service"), []byte(unit), 0o644))
	// An unknown key or a bad value is only a warning.
	if report := run(t, dir, "systemd-analyze", "verify", "./errand.service"); strings.Contains(report, "errand.service") {
		t.Error(report)
	}
}

// buildReadmeProgram builds the README's program as hello, in a new module that
// gets errand with the README's command, and returns that module's folder.
func buildReadmeProgram(t *testing.T, clone string) string {
	t.Helper()
	readme := readFile(t, clone, "README.md")
	program := regexp.MustCompile("(?s)```go\n(package main\n.*?)```").FindStringSubmatch(readme)
	get := regexp.MustCompile("`go (get [^`]+)`").FindStringSubmatch(readme)
	if program == nil || get == nil {
		t.Fatal("the README has no whole program, or no go get command")
	}

	// errand comes from the clone and all else from the module cache. The copy goes
	// to a cache of its own, since the made-up tag must not outlive the test.
	run(t, clone, "go", "mod", "graph") // fetches every go.mod that go get will read
	t.Setenv("GOPROXY", "file://"+strings.TrimSpace(run(t, clone, "go", "env", "GOMODCACHE"))+"/cache/download")
	t.Setenv("GOMODCACHE", t.TempDir())
	t.Setenv("GOSUMDB", "off")
	t.Setenv("GONOPROXY", module)
	t.Setenv("GIT_ALLOW_PROTOCOL", "file")
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "url.file://"+clone+".insteadOf")
	t.Setenv("GIT_CONFIG_VALUE_0", "https://"+module)

	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(program[1]), 0o644))
	run(t, dir, "go", "mod", "init", "example.com/hello")
	run(t, dir, "go", strings.Fields(get[1])...)
	run(t, dir, "go", "build")
	wantText(t, readFile(t, dir, "go.mod"), module+" "+tag)
	return dir
}
