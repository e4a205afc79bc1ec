package entry

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/script/internal/environ"
	"github.com/errand/errand/script/internal/webjobs"
)

// An Entry is what a server starts, in the script's folder.
type Entry struct {
	// File is a file of the bundle. Without one, Args begins with a program of the server's.
	File string   `json:",omitzero"`
	Args []string `json:",omitzero"`
	// DropsArguments says that it stands in for a launcher which passes no arguments on.
	DropsArguments bool `json:",omitzero"`
}

// Program returns the path of the program that starts the entry on this server.
// It is empty for a file that starts by itself.
func (e Entry) Program() (string, error) {
	l := languageOf(e.File)
	if e.File == "" {
		l.programs = e.Args[:1]
	}
	switch program := environ.FindProgram(l.programs...); {
	case l.windows && !environ.OnWindows:
		return "", errors.New(needsWindows(e.File))
	case program == "" && len(l.programs) > 0:
		return "", fmt.Errorf("it needs %s, which is not on the server's PATH", strings.Join(l.programs, " or "))
	default:
		return program, nil
	}
}

func needsWindows(file string) string {
	return fmt.Sprintf(`%s runs only on Windows; for another server, set "command" in %s, or add a run.sh that does all that it does`, file, webjobs.SettingsFile)
}

// CommandLine returns the program and its arguments, for a process that starts
// in dir. It calls remark if it cannot use the arguments or a virtual environment.
func (e Entry) CommandLine(dir string, arguments []string, remark func(string)) ([]string, error) {
	program, err := e.Program()
	if hasExtension(e.File, ".py") || e.File == "" && slices.Contains(pythons(), e.Args[0]) {
		if python, problem := environ.VenvPython(dir); python != "" {
			program = python
		} else if problem != "" {
			remark(problem)
		}
	}
	if e.DropsArguments && len(arguments) > 0 {
		arguments = nil
		remark("The arguments are not passed on, since the script's launcher has no %*")
	}
	switch file, l := filepath.FromSlash(e.File), languageOf(e.File); {
	case err != nil:
		return nil, err
	case file == "":
		return slices.Concat([]string{program}, e.Args[1:], arguments), nil
	case program == "":
		return slices.Concat([]string{filepath.Join(dir, file)}, e.Args, arguments), nil
	case strings.HasPrefix(file, "-"): // The interpreter would take the bare name for an option.
		return slices.Concat([]string{program}, l.flags, []string{filepath.Join(dir, file)}, e.Args, arguments), nil
	default:
		return slices.Concat([]string{program}, l.flags, []string{file}, e.Args, arguments), nil
	}
}

// HostName returns what Kudu calls the interpreter of the entry in its log.
func (e Entry) HostName() string { return languageOf(e.File).hostName }

func (e Entry) String() string {
	return strings.TrimSpace(e.File + " " + strings.Join(e.Args, " "))
}
