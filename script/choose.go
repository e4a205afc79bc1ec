package script

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/process"
)

// A chooser picks the entry among the files of one folder of a bundle. Kudu's
// choice is the entry on Windows. Another server chooses among the files that it can
// start, but never goes past a batch file that would start its choice in another way.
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
			_ = json.Unmarshal(decodeText(c.read(file, maxSettings)), &config) // .NET will say what is wrong with it
			c.dotnet[name] = len(config.RuntimeOptions.IncludedFrameworks) > 0
		}
	}
	c.files = slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !c.canBeEntry(file) })
	place := func(file string) int {
		if c.dotnet[strings.ToLower(file)] {
			return rank(".dll") // the launcher of a .NET program, in place of its library
		}
		return rank(file)
	}
	slices.SortStableFunc(c.files, func(a, b string) int { return place(a) - place(b) })
	return c
}

func (c *chooser) read(file string, limit int64) []byte {
	data, _ := c.bundle.Read(path.Join(c.dir, file), limit) // packing reports a file that cannot be read
	return data
}

func (c *chooser) canBeEntry(file string) bool {
	switch {
	case stem(file) == "createdump" || strings.HasPrefix(file, "."):
		return false
	case hasExtension(file, ".dll"):
		selfContained, isProgram := c.dotnet[stem(file)]
		return isProgram && !selfContained
	case !isNative(file):
		return true
	}
	library := strings.Contains(file+".", ".so.") || path.Ext(file) == ".dylib"
	return !library && bundle.IsProgram(bytes.TrimPrefix(c.read(file, 16), []byte(byteOrderMark)))
}

// nameOf returns a file's name in lower case and without its extension, which My.App as a .NET launcher lacks.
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

// choose returns the entry for each sort of server, and whether it is a guess.
func (c *chooser) choose() (windows, unix entry, guess bool) {
	if run := c.find(isRun); run != "" {
		return entry{File: run}, c.runForUnix(run), false
	}
	first := c.files[0]
	guess = c.find(func(other string) bool { return c.nameOf(other) != c.nameOf(first) }) != ""
	return entry{File: first}, c.guessForUnix(), guess
}

func isRun(file string) bool      { return stem(file) == "run" }
func runsOnUnix(file string) bool { return !languageOf(file).windows }

// programOf is the same for App.exe, App.dll and App, but not for App.sh or App.py.
func programOf(file string) string {
	if hasExtension(file, ".exe") || hasExtension(file, ".dll") {
		return stem(file)
	}
	return strings.ToLower(file)
}

// runForUnix returns what stands in for the first run.* file, or else that file.
func (c *chooser) runForUnix(run string) entry {
	shell := c.find(func(file string) bool { return isRun(file) && hasExtension(file, ".sh") })
	if !process.IsBatch(run) {
		return entry{File: cmp.Or(shell, c.find(func(file string) bool { return isRun(file) && runsOnUnix(file) }), run)}
	}
	batch := c.readBatch(run)
	if shell != "" && !batch.mentions(shell) {
		return entry{File: shell}
	}
	return c.follow(batch)
}

// guessForUnix takes the first file that Unix can start, unless a batch file is its launcher.
func (c *chooser) guessForUnix() entry {
	// A .NET program comes before the scripts that its packages bring, even if it was built only for Windows.
	guess := c.find(func(file string) bool {
		_, isDotnet := c.dotnet[programOf(file)]
		return isDotnet || runsOnUnix(file)
	})
	switch first := c.files[0]; {
	case guess == "" && process.IsBatch(first):
		return c.follow(c.readBatch(first))
	case guess == "":
		return entry{File: first}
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
		if e := c.follow(batch); programOf(e.File) == programOf(guess) {
			return e
		}
		return entry{File: file}
	}
	return entry{File: guess}
}

func (c *chooser) unixBuildOf(program string) string {
	return c.find(func(file string) bool { return programOf(file) == programOf(program) && runsOnUnix(file) })
}

func (c *chooser) readBatch(file string) batchFile {
	return parseBatch(file, c.read(file, maxBatchFile))
}

// follow returns the one file that a batch file starts, if Unix can start that. Otherwise it returns the batch file.
func (c *chooser) follow(batch batchFile) entry {
	named, passesArguments := batch.target()
	all, wanted := c.bundle.Files(), path.Join(c.dir, named)
	i := slices.IndexFunc(all, func(file string) bool { return strings.EqualFold(file, wanted) })
	if i < 0 || !filepath.IsLocal(named) {
		return entry{File: batch.name}
	}
	dir := path.Dir(all[i])
	siblings, _ := c.bundle.List(dir)
	file := newChooser(c.bundle, dir, siblings).unixBuildOf(path.Base(all[i]))
	if file == "" {
		return entry{File: batch.name}
	}
	return entry{File: strings.TrimPrefix(path.Join(dir, file), c.dir+"/"), DropsArguments: !passesArguments}
}
