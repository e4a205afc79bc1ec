package script

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// An entry is what a server starts, in the script's folder.
type entry struct {
	// File is a file of the bundle. Without one, Args begins with a program of the server's.
	File string   `json:",omitzero"`
	Args []string `json:",omitzero"`
	// DropsArguments says that it stands in for a launcher which passes no arguments on.
	DropsArguments bool `json:",omitzero"`
}

// program finds what starts the entry on this server. It is empty for a file
// that starts by itself.
func (e entry) program() (string, error) {
	l := languageOf(e.File)
	if e.File == "" {
		l.programs = e.Args[:1]
	}
	switch program := findProgram(l.programs...); {
	case l.windows && !onWindows:
		return "", errors.New(needsWindows(e.File))
	case program == "" && len(l.programs) > 0:
		return "", fmt.Errorf("it needs %s, which is not on the server's PATH", strings.Join(l.programs, " or "))
	default:
		return program, nil
	}
}

func needsWindows(file string) string {
	return fmt.Sprintf(`%s runs only on Windows; for another server, set "command" in %s, or add a run.sh that does all that it does`, file, settingsFile)
}

// commandLine returns the program and its arguments, for a process that starts
// in dir. It tells of what it had to leave aside.
func (e entry) commandLine(dir string, arguments []string, tell func(string)) ([]string, error) {
	program, err := e.program()
	if hasExtension(e.File, ".py") || e.File == "" && slices.Contains(pythons(), e.Args[0]) {
		if python, remark := venvPython(dir); python != "" {
			program = python
		} else if remark != "" {
			tell(remark)
		}
	}
	if e.DropsArguments && len(arguments) > 0 {
		arguments = nil
		tell("The arguments are not passed on, since the script's launcher has no %*")
	}
	switch file, l := filepath.FromSlash(e.File), languageOf(e.File); {
	case err != nil:
		return nil, err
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

func (e entry) String() string {
	return strings.TrimSpace(e.File + " " + strings.Join(e.Args, " "))
}
