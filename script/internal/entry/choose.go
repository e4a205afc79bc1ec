package entry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/environ"
	"github.com/errand/errand/script/internal/process"
	"github.com/errand/errand/script/internal/webjobs"
)

// A chooser picks the entry among the files of one folder of a bundle. On Windows it chooses
// as Kudu does. For other servers it chooses among the files that they can start, but it
// never bypasses a batch file that would start its choice with other arguments or settings.
type chooser struct {
	bundle *bundle.Bundle
	dir    string
	// dotnet has the .NET programs by lower-case name. True means that one brings its own runtime.
	dotnet map[string]bool
	// files are those that could be the entry, best first.
	files []string
}

func newChooser(b *bundle.Bundle, dir string, files []string) *chooser {
	c := &chooser{bundle: b, dir: dir, dotnet: map[string]bool{}}
	for _, file := range files {
		if name, ok := strings.CutSuffix(strings.ToLower(file), ".runtimeconfig.json"); ok {
			var config struct {
				RuntimeOptions struct{ IncludedFrameworks []json.RawMessage }
			}
			_ = json.Unmarshal(bundle.DecodeText(c.read(file, webjobs.MaxSettings)), &config) // .NET will say what is wrong with it.
			c.dotnet[name] = len(config.RuntimeOptions.IncludedFrameworks) > 0
		}
	}
	c.files = slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !c.canBeEntry(file) })
	order := func(file string) int {
		if c.dotnet[strings.ToLower(file)] {
			return rank(".dll") // A .NET program's launcher ranks as its library would.
		}
		return rank(file)
	}
	slices.SortStableFunc(c.files, func(a, b string) int { return order(a) - order(b) })
	return c
}

func (c *chooser) read(file string, limit int64) []byte {
	data, _ := c.bundle.Read(path.Join(c.dir, file), limit) // Packing reports a file that cannot be read.
	return data
}

func (c *chooser) canBeEntry(file string) bool {
	switch {
	case stem(file) == "createdump" || strings.HasPrefix(file, "."):
		return false
	case hasExtension(file, ".dll"):
		selfContained, isProgram := c.dotnet[stem(file)]
		return isProgram && !selfContained
	case !IsNative(file):
		return true
	}
	library := strings.Contains(file+".", ".so.") || path.Ext(file) == ".dylib"
	return !library && bundle.IsProgram(bytes.TrimPrefix(c.read(file, 16), []byte(bundle.ByteOrderMark)))
}

// nameOf returns a file's name in lower case and without its extension. A .NET launcher such as My.App has no extension.
func (c *chooser) nameOf(file string) string {
	if _, isLauncher := c.dotnet[strings.ToLower(file)]; isLauncher {
		return strings.ToLower(file)
	}
	return stem(file)
}

func (c *chooser) find(wanted func(string) bool) string {
	if i := slices.IndexFunc(c.files, wanted); i >= 0 {
		return c.files[i]
	}
	return ""
}

func isRun(file string) bool { return stem(file) == "run" }

// RunsOnUnix reports whether a server other than Windows can start a file.
func RunsOnUnix(file string) bool { return !languageOf(file).windows }

// ProgramOf returns the same name for App.exe, App.dll and App, but not for App.sh or App.py.
func ProgramOf(file string) string {
	if hasExtension(file, ".exe") || hasExtension(file, ".dll") {
		return stem(file)
	}
	return strings.ToLower(file)
}

// runForUnix returns what Unix starts instead of the first run.* file, or that file if there is no substitute.
func (c *chooser) runForUnix(run string) Entry {
	shell := c.find(func(file string) bool { return isRun(file) && hasExtension(file, ".sh") })
	if !process.IsBatch(run) {
		return Entry{File: cmp.Or(shell, c.find(func(file string) bool { return isRun(file) && RunsOnUnix(file) }), run)}
	}
	batch := c.readBatch(run)
	if shell != "" && !batch.mentions(shell) {
		return Entry{File: shell}
	}
	return c.follow(batch)
}

// guessForUnix takes the first file that Unix can start, unless a batch file is its launcher.
func (c *chooser) guessForUnix() Entry {
	// A .NET program comes before the scripts that its packages bring, even if it was built only for Windows.
	guess := c.find(func(file string) bool {
		_, isDotnet := c.dotnet[ProgramOf(file)]
		return isDotnet || RunsOnUnix(file)
	})
	switch first := c.files[0]; {
	case guess == "" && process.IsBatch(first):
		return c.follow(c.readBatch(first))
	case guess == "":
		return Entry{File: first}
	}
	guess = cmp.Or(c.unixBuildOf(guess), guess)
	for _, file := range c.files {
		if !process.IsBatch(file) {
			continue
		}
		batch := c.readBatch(file)
		namesake := c.nameOf(file) == c.nameOf(guess) && !hasExtension(guess, ".sh")
		if !namesake && !batch.mentions(guess) {
			continue
		}
		if e := c.follow(batch); ProgramOf(e.File) == ProgramOf(guess) {
			return e
		}
		return Entry{File: file}
	}
	return Entry{File: guess}
}

func (c *chooser) unixBuildOf(program string) string {
	return c.find(func(file string) bool { return ProgramOf(file) == ProgramOf(program) && RunsOnUnix(file) })
}

func (c *chooser) readBatch(file string) batchFile {
	return parseBatch(file, c.read(file, maxBatchFile))
}

// follow returns the one file that a batch file starts, if Unix can start that. Otherwise it returns the batch file.
func (c *chooser) follow(batch batchFile) Entry {
	named, passesArguments := batch.target()
	all, wanted := c.bundle.Files(), path.Join(c.dir, named)
	i := slices.IndexFunc(all, func(file string) bool { return strings.EqualFold(file, wanted) })
	if i < 0 || !filepath.IsLocal(named) {
		return Entry{File: batch.name}
	}
	dir := path.Dir(all[i])
	siblings, _ := c.bundle.List(dir)
	file := newChooser(c.bundle, dir, siblings).unixBuildOf(path.Base(all[i]))
	if file == "" {
		return Entry{File: batch.name}
	}
	return Entry{File: strings.TrimPrefix(path.Join(dir, file), c.dir+"/"), DropsArguments: !passesArguments}
}

// Choose returns the entry among the files of a bundle's folder, for Windows and for other
// servers, with warnings about the choice. Both are zero if no file can be run.
func Choose(b *bundle.Bundle, dir string, files []string) (windows, unix Entry, warnings []string) {
	c := newChooser(b, dir, files)
	switch run := c.find(isRun); {
	case len(c.files) == 0:
		return Entry{}, Entry{}, nil
	case run != "":
		windows, unix = Entry{File: run}, c.runForUnix(run)
	default:
		windows, unix = Entry{File: c.files[0]}, c.guessForUnix()
		if c.find(func(other string) bool { return c.nameOf(other) != c.nameOf(windows.File) }) != "" {
			warnings = append(warnings, fmt.Sprintf(`%q is a guess at what to run; name the entry file run%s, or set "command" in %s`, unix.File, languageOf(unix.File).extension, webjobs.SettingsFile))
		}
	}
	// A bundle with files that Unix could start may look as if it ran there.
	hasScript := slices.ContainsFunc(b.Files(), func(file string) bool { return rank(file) > rank(".dll") && !IsNative(file) })
	if !environ.OnWindows && !RunsOnUnix(unix.File) && (hasScript || c.find(RunsOnUnix) != "") {
		warnings = append(warnings, needsWindows(unix.File))
	}
	return windows, unix, warnings
}

// OfCommand returns the entry for the "command" of a settings.job, which begins with a file in dir or a program of the server's.
func OfCommand(b *bundle.Bundle, dir string, command []string) (Entry, error) {
	file := strings.ReplaceAll(command[0], `\`, "/")
	switch absolute := path.IsAbs(file) || strings.Contains(file, ":"); {
	case !absolute && b.IsFile(path.Join(dir, file)):
		return Entry{File: path.Clean(file), Args: command[1:]}, nil
	case !absolute && strings.Contains(file, "/"):
		return Entry{}, fmt.Errorf(`%s: "command": the bundle has no file %q`, webjobs.SettingsFile, file)
	}
	return Entry{Args: command}, nil
}
