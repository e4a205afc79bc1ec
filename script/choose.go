package script

import (
	"bytes"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/process"
)

// A chooser picks the entry among the files of one folder of a bundle. Kudu's
// choice is the entry on Windows. Where only Windows can start that file, another
// server may take a file that is known to do the same, and never one that merely lies beside it.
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

// nameOf is the same for App.exe, App.dll and App, which are one program.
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
	first := c.find(func(file string) bool { return stem(file) == "run" })
	if first == "" {
		first = c.files[0]
		guess = c.find(func(other string) bool { return c.nameOf(other) != c.nameOf(first) }) != ""
	}
	return entry{File: first}, c.forUnix(first), guess
}

func (c *chooser) forUnix(first string) entry {
	twin := func(sort func(string) bool) string {
		return c.find(func(file string) bool { return c.nameOf(file) == c.nameOf(first) && sort(file) })
	}
	shell := twin(func(file string) bool { return hasExtension(file, ".sh") })
	switch {
	case shell != "" && (stem(first) == "run" || languageOf(first).windows):
		return entry{File: shell}
	case !languageOf(first).windows:
		return entry{File: first}
	case process.IsBatch(first):
		if e, plain := c.readLauncher(first); plain {
			return e
		}
	default:
		if dll := twin(func(file string) bool { return hasExtension(file, ".dll") }); dll != "" {
			return entry{File: dll}
		}
	}
	if program := twin(isNative); program != "" && (!process.IsBatch(first) || !c.isDotnet(program)) {
		return entry{File: program}
	}
	return entry{File: first}
}

func (c *chooser) isDotnet(file string) bool {
	_, is := c.dotnet[c.nameOf(file)]
	return is
}

var (
	// idleLine matches the lines of a batch file that change nothing about what it starts.
	idleLine = regexp.MustCompile(`(?i)^(|echo\s+o(n|ff)|rem(\s.*)?|::.*|setlocal|endlocal|cd\s+(/d\s+)?"?%~dp0"?|exit(\s+/b)?\s+%errorlevel%)$`)
	// startLine matches an optional interpreter, a file in or out of quotes, and an optional %*.
	startLine = regexp.MustCompile(`(?i)^(?:(dotnet|node|python|php|java\s+-jar)(?:\.exe)?\s+)?(?:"([^"]+)"|([^"\s]+))(\s+%\*)?$`)
	ownFolder = regexp.MustCompile(`(?i)^(%~dp0\\?|\.[\\/])`)
)

// launcherExtensions gives the sort of file that each interpreter of startLine takes.
var launcherExtensions = map[string]string{"": ".exe", "dotnet": ".dll", "node": ".js", "python": ".py", "php": ".php", "java": ".jar"}

// readLauncher returns what a batch file starts, if it does nothing but start one
// file of its folder, as those that Visual Studio writes do.
func (c *chooser) readLauncher(launcher string) (e entry, plain bool) {
	const longest = 4 << 10
	text := c.read(launcher, longest)
	var lines []string
	for line := range strings.FieldsFuncSeq(string(decodeText(text)), func(r rune) bool { return r == '\r' || r == '\n' }) {
		if line = strings.Trim(line, "@ \t"); !idleLine.MatchString(line) {
			lines = append(lines, line)
		}
	}
	if len(text) == longest || len(lines) != 1 {
		return e, false
	}
	m := startLine.FindStringSubmatch(lines[0])
	if m == nil {
		return e, false
	}
	interpreter, _, _ := strings.Cut(strings.ToLower(m[1]), " ")
	named := ownFolder.ReplaceAllString(m[2]+m[3], "")
	file := c.find(func(file string) bool { return strings.EqualFold(file, named) })
	if !hasExtension(file, launcherExtensions[interpreter]) || file == "" {
		return e, false
	}
	e.File = file
	if interpreter == "" {
		e = c.forUnix(file)
	}
	e.DropsArguments = m[4] == ""
	return e, !languageOf(e.File).windows
}
