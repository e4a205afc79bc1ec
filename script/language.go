package script

import (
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

const onWindows = runtime.GOOS == "windows"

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
	{extension: ".jar", hostName: "JavaScriptHost", programs: []string{"java"}, flags: append(javaPrintsUTF8(), "-jar")},
	{extension: ".java", hostName: "JavaScriptHost", programs: []string{"java"}, flags: javaPrintsUTF8()},
}

var native = language{hostName: "Executable"}

func pythons() []string {
	if onWindows {
		return []string{"python", "py"} // python3 there only opens the shop
	}
	return []string{"python3", "python"}
}

// javaPrintsUTF8 has the flags for Java 19 and later, and for earlier ones. Java
// would otherwise print in the ANSI code page, or in ASCII under a service with no locale.
func javaPrintsUTF8() []string {
	return []string{"-Dstdout.encoding=UTF-8", "-Dstderr.encoding=UTF-8", "-Dsun.stdout.encoding=UTF-8", "-Dsun.stderr.encoding=UTF-8"}
}

// rank returns a file's place in languages, or one past their end.
func rank(file string) int {
	i := slices.IndexFunc(languages, func(l language) bool { return hasExtension(file, l.extension) })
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

func hasExtension(file, extension string) bool { return strings.EqualFold(path.Ext(file), extension) }
func isNative(file string) bool                { return rank(file) == len(languages) }
func stem(file string) string                  { return strings.ToLower(strings.TrimSuffix(file, path.Ext(file))) }

// findProgram returns the full path of the first of the programs that this server has, if any.
func findProgram(names ...string) string {
	if slices.Contains(names, "dotnet") {
		names = slices.Concat(names, dotnetElsewhere())
	}
	for _, name := range names {
		if found, err := exec.LookPath(name); err == nil {
			full, _ := filepath.Abs(found) // without a current folder it is not found
			return full
		}
	}
	return ""
}
