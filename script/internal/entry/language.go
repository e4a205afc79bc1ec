package entry

import (
	"path"
	"slices"
	"strings"

	"github.com/errand/errand/script/internal/environ"
)

// A language is a sort of entry file, and how to start one.
type language struct {
	extension string
	hostName  string   // Kudu's log has this name for it.
	programs  []string // The first that a server has is used. A file that starts by itself needs none.
	flags     []string
	windows   bool // It runs only on Windows.
}

// languages is in Kudu's order of preference. The last takes any file.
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
	{extension: ".jar", hostName: "JavaScriptHost", programs: []string{"java"}, flags: slices.Concat(javaPrintsUTF8, []string{"-jar"})},
	{extension: ".java", hostName: "JavaScriptHost", programs: []string{"java"}, flags: javaPrintsUTF8},
	{hostName: "Executable"},
}

func pythons() []string {
	if environ.OnWindows {
		return []string{"python", "py"} // There, python3 only opens the Microsoft Store.
	}
	return []string{"python3", "python"}
}

// javaPrintsUTF8 has the flags for Java 19 and later, and for earlier ones. Java
// would otherwise print in the ANSI code page, or in ASCII under a service with no locale.
var javaPrintsUTF8 = []string{"-Dstdout.encoding=UTF-8", "-Dstderr.encoding=UTF-8", "-Dsun.stdout.encoding=UTF-8", "-Dsun.stderr.encoding=UTF-8"}

// rank returns the position of a file's language in languages.
func rank(file string) int {
	return slices.IndexFunc(languages, func(l language) bool { return l.extension == "" || hasExtension(file, l.extension) })
}

func languageOf(file string) language { return languages[rank(file)] }

// IsNative reports whether a file's extension is that of no language, so that it can only start by itself.
func IsNative(file string) bool { return languageOf(file).extension == "" }

func hasExtension(file, extension string) bool { return strings.EqualFold(path.Ext(file), extension) }
func stem(file string) string                  { return strings.ToLower(strings.TrimSuffix(file, path.Ext(file))) }
