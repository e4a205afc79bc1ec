package entry

import (
	"regexp"
	"slices"
	"strings"

	"github.com/errand/errand/script/internal/bundle"
)

// maxBatchFile is how much of a batch file is read.
const maxBatchFile = 64 << 10

// A batchFile is a .cmd or .bat file, read to learn what it starts.
type batchFile struct {
	name string
	// commands are its lines in lower case, without those that match idleLine.
	commands []string
	cutShort bool
}

const (
	interpreterName = `dotnet|node|php|java|python3?|py|bash|sh|wsl|powershell|pwsh`
	// idleOption matches the options of an interpreter that errand gives it too, or that change nothing.
	idleOption = `-(?:jar|3|u|file|nologo|noprofile|noninteractive|executionpolicy\s+\w+)`
)

var (
	// idleLine matches the lines that change nothing about what a batch file starts.
	idleLine = regexp.MustCompile(`^(|echo\s+o(n|ff)|rem(\s.*)?|::.*|setlocal|endlocal|cd\s+(/d\s+)?"?%~dp0"?|exit(\s+/b)?\s+%errorlevel%)$`)
	// startLine matches an optional interpreter in any folder, a file in or out of quotes, and an optional %*.
	startLine = regexp.MustCompile(`^(?:(?:"[^"]*\\|"|[^"\s&|<>]*\\)?(` + interpreterName + `)(?:\.exe)?"?(?:\s+` + idleOption + `)*\s+)?` +
		`(?:"([^"]+)"|([^"\s]+))(\s+%\*)?$`)
	ownFolder = regexp.MustCompile(`^(%~dp0\\?|\.[\\/])`)
	// remarkLine matches a line that only prints.
	remarkLine = regexp.MustCompile(`^echo\s[^&|]*$`)
)

// interpreted gives the sort of file that each interpreter of startLine takes.
var interpreted = map[string]string{
	"": ".exe", "dotnet": ".dll", "node": ".js", "php": ".php", "java": ".jar", "python": ".py", "python3": ".py", "py": ".py",
	"bash": ".sh", "sh": ".sh", "wsl": ".sh", "powershell": ".ps1", "pwsh": ".ps1",
}

func parseBatch(name string, data []byte) batchFile {
	b := batchFile{name: name, cutShort: len(data) == maxBatchFile}
	for line := range strings.FieldsFuncSeq(strings.ToLower(string(bundle.DecodeText(data))), func(r rune) bool { return r == '\r' || r == '\n' }) {
		line = strings.Trim(line, "@ \t")
		if !idleLine.MatchString(line) {
			b.commands = append(b.commands, line)
		}
	}
	return b
}

// mentions reports whether a command names a file, or another build of the same program.
func (b batchFile) mentions(file string) bool {
	name := regexp.QuoteMeta(strings.ToValidUTF8(ProgramOf(file), "\uFFFD"))
	word := regexp.MustCompile(`(^|%~dp0|[^\pL\pN_.-])` + name + `(\.exe|\.dll)?($|[^\pL\pN_.-])`)
	return slices.ContainsFunc(b.commands, func(line string) bool { return word.MatchString(line) && !remarkLine.MatchString(line) })
}

// target returns the file that the batch file starts, if it does nothing else, as those that Visual Studio writes do.
func (b batchFile) target() (file string, passesArguments bool) {
	if b.cutShort || len(b.commands) != 1 {
		return "", false
	}
	m := startLine.FindStringSubmatch(b.commands[0])
	if m == nil || !hasExtension(m[2]+m[3], interpreted[m[1]]) {
		return "", false
	}
	return strings.ReplaceAll(ownFolder.ReplaceAllString(m[2]+m[3], ""), `\`, "/"), m[4] != ""
}
