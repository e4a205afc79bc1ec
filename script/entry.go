package script

import (
	"errors"
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// A language is a sort of entry file, and how to start one.
type language struct {
	extension string
	hostName  string   // as Kudu's log has it
	programs  []string // the first that a server has; none for a file that starts by itself
	flags     []string
	windows   bool // only there
}

const (
	dotnetMarker = ".runtimeconfig.json"
	onWindows    = runtime.GOOS == "windows"
)

// languages is in Kudu's order of preference.
var languages = []language{
	{extension: ".cmd", hostName: "WindowsScriptHost", windows: true},
	{extension: ".bat", hostName: "WindowsScriptHost", windows: true},
	{extension: ".exe", hostName: "WindowsScriptHost", windows: true},
	{extension: ".dll", hostName: "DotNetScriptHost", programs: []string{"dotnet"}},
	{extension: ".ps1", hostName: "PowerShellScriptHost", programs: []string{"powershell", "pwsh"}, flags: []string{"-NonInteractive", "-ExecutionPolicy", "RemoteSigned", "-File"}},
	{extension: ".sh", hostName: "BashScriptHost", programs: []string{"bash", "sh"}},
	{extension: ".py", hostName: "PythonScriptHost", programs: pythons()},
	{extension: ".php", hostName: "PhpScriptHost", programs: []string{"php"}},
	{extension: ".js", hostName: "NodeScriptHost", programs: []string{"node"}},
	{extension: ".fsx", hostName: "FSharpScriptHost", programs: []string{"dotnet"}, flags: []string{"fsi"}},
	{extension: ".mjs", hostName: "NodeScriptHost", programs: []string{"node"}},
	{extension: ".jar", hostName: "JavaScriptHost", programs: []string{"java"}, flags: []string{"-jar"}},
	{extension: ".java", hostName: "JavaScriptHost", programs: []string{"java"}},
}

var native = language{hostName: "Executable"}

func pythons() []string {
	if onWindows {
		return []string{"python", "py"} // python3 there only opens the shop
	}
	return []string{"python3", "python"}
}

// rank returns a file's place in languages, or one past their end.
func rank(file string) int {
	i := slices.IndexFunc(languages, func(l language) bool { return strings.EqualFold(path.Ext(file), l.extension) })
	if i < 0 {
		return len(languages)
	}
	return i
}

func languageOf(file string) language {
	if i := rank(file); i < len(languages) {
		return languages[i]
	}
	return native
}

func stem(file string) string { return strings.ToLower(strings.TrimSuffix(file, path.Ext(file))) }

// An entry is what a server starts, in the script's folder.
type entry struct {
	// File is a file of the bundle. Without one, Args begins with a program of the server's.
	File string   `json:",omitzero"`
	Args []string `json:",omitzero"`
}

// candidates returns the files that could be the entry, best first.
func candidates(files []string, isProgram func(string) bool) []string {
	dotnet := map[string]bool{}
	for _, file := range files {
		if name, ok := strings.CutSuffix(strings.ToLower(file), dotnetMarker); ok {
			dotnet[name] = true
		}
	}
	place := func(file string) int {
		if dotnet[strings.ToLower(file)] {
			return rank(".exe") // the launcher of a .NET program, which may need no dotnet
		}
		return rank(file)
	}
	found := slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		switch {
		case stem(file) == "createdump" || strings.HasPrefix(file, "."):
			return true
		case rank(file) == rank(".dll"):
			return !dotnet[stem(file)]
		case rank(file) < len(languages):
			return false
		}
		library := strings.Contains(file+".", ".so.") || path.Ext(file) == ".dylib"
		return library || !isProgram(file)
	})
	slices.SortStableFunc(found, func(a, b string) int { return place(a) - place(b) })
	return found
}

// choose returns the entry among candidates for one sort of server, and whether
// it is a guess.
func choose(files []string, windows bool) (file string, guess bool) {
	isRun := func(file string) bool { return stem(file) == "run" }
	keep := func(files []string, wanted func(string) bool) []string {
		return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !wanted(file) })
	}
	fits := func(file string) bool { return windows || !languageOf(file).windows }
	if runs := keep(files, isRun); len(runs) > 0 {
		usable := keep(runs, fits)
		if shell := keep(usable, func(file string) bool { return rank(file) == rank(".sh") }); !windows && len(shell) > 0 {
			return shell[0], false // beside run.ps1, it is the one meant for us
		}
		if len(usable) > 0 {
			return usable[0], false
		}
		// Other files are run.cmd's helpers, except for the .NET program that it starts.
		if dotnet := keep(files, func(file string) bool { return rank(file) == rank(".dll") }); len(dotnet) > 0 {
			return dotnet[0], true
		}
		return runs[0], false
	}
	file = files[0]
	if usable := keep(files, fits); len(usable) > 0 {
		file = usable[0]
	}
	return file, slices.ContainsFunc(files, func(other string) bool {
		return stem(other) != stem(file) && stem(other) != strings.ToLower(file)
	})
}

// program finds what starts the entry on this server. It is empty for a file
// that starts by itself.
func (e entry) program() (string, error) {
	l := languageOf(e.File)
	if e.File == "" {
		l.programs = e.Args[:1]
	}
	if l.windows && !onWindows {
		return "", fmt.Errorf("%s runs only on Windows", e.File)
	}
	for _, name := range l.programs {
		if found, err := exec.LookPath(name); err == nil {
			return filepath.Abs(found)
		}
	}
	if len(l.programs) > 0 {
		return "", fmt.Errorf("it needs %s, which is not on the server's PATH", strings.Join(l.programs, " or "))
	}
	return "", nil
}

// commandLine returns the program and its arguments, for a process that starts in dir.
func (e entry) commandLine(dir string, arguments []string) ([]string, error) {
	program, err := e.program()
	switch file, l := filepath.FromSlash(e.File), languageOf(e.File); {
	case err != nil:
		return nil, err
	case onWindows && (isBatch(file) || isBatch(program)) && strings.ContainsAny(strings.Join(arguments, ""), "\"%!^&|<>()\r\n"):
		// Windows starts these through cmd, where no quoting is safe.
		return nil, errors.New(`the arguments of a .cmd or .bat file cannot contain "%!^&|<>() or a line break; send them in the job's JSON`)
	case file == "":
		return slices.Concat([]string{program}, e.Args[1:], arguments), nil
	case program == "":
		return slices.Concat([]string{filepath.Join(dir, file)}, e.Args, arguments), nil
	case strings.HasPrefix(file, "-"):
		return slices.Concat([]string{program}, l.flags, []string{filepath.Join(dir, file)}, e.Args, arguments), nil
	default:
		return slices.Concat([]string{program}, l.flags, []string{file}, e.Args, arguments), nil
	}
}

func isBatch(file string) bool { return rank(file) <= rank(".bat") }

func (e entry) String() string {
	return strings.TrimSpace(e.File + " " + strings.Join(e.Args, " "))
}
