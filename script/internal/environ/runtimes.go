package environ

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/errand/errand/script/internal/bundle"
)

// This file helps .NET, Node and Python programs to find their runtimes and packages.

// dotnetElsewhere returns where a .NET program's own launcher would look for dotnet.
func dotnetElsewhere() (programs []string) {
	roots := []string{os.Getenv("DOTNET_ROOT"), standardDotnetRoot()}
	if !OnWindows {
		registered, _ := os.ReadFile("/etc/dotnet/install_location") // Most machines have none.
		roots = []string{roots[0], strings.TrimSpace(string(registered)), roots[1], "/usr/local/share/dotnet"}
	}
	for _, root := range roots {
		if filepath.IsAbs(root) {
			programs = append(programs, filepath.Join(root, "dotnet"))
		}
	}
	return programs
}

func standardDotnetRoot() string {
	if OnWindows {
		return filepath.Join(os.Getenv("ProgramFiles"), "dotnet")
	}
	return "/usr/share/dotnet"
}

// dotnetEnv tells a .NET program's launcher, which does not search PATH, of the dotnet there.
func dotnetEnv() []string {
	program, err := filepath.EvalSymlinks(FindProgram("dotnet"))
	root := filepath.Dir(program)
	if err != nil || strings.EqualFold(root, standardDotnetRoot()) || !isFolder(filepath.Join(root, "host", "fxr")) {
		return nil
	}
	return []string{"DOTNET_ROOT=" + root}
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

var venvHome = regexp.MustCompile(`(?m)^home\s*=\s*(.*?)\s*$`)

// VenvPython returns the interpreter of the virtual environment in a script's
// folder. If there is one that cannot work on this server, it returns a remark.
func VenvPython(dir string) (python, remark string) {
	for _, name := range []string{".venv", "venv", "env"} {
		config, err := os.ReadFile(filepath.Join(dir, name, bundle.VenvMarker))
		if err != nil {
			continue
		}
		python = FindProgram(filepath.Join(dir, name, "bin", "python"), filepath.Join(dir, name, "Scripts", "python"))
		if home := venvHome.FindSubmatch(config); python == "" || home == nil || !isFolder(string(home[1])) {
			return "", "The Python that " + name + " was made with is not on this server, so its packages are not used"
		}
		return python, ""
	}
	return "", ""
}

// Venv activates the virtual environment in a script's folder, if it has one that works.
func Venv(dir string) []string {
	python, _ := VenvPython(dir)
	if python == "" {
		return nil
	}
	programs := filepath.Dir(python)
	return []string{"VIRTUAL_ENV=" + filepath.Dir(programs), "PATH=" + programs + string(filepath.ListSeparator) + os.Getenv("PATH")}
}

// FindProgram returns the full path of the first of the programs that this server has, if any.
func FindProgram(names ...string) string {
	if slices.Contains(names, "dotnet") {
		names = slices.Concat(names, dotnetElsewhere())
	}
	for _, name := range names {
		if found, err := exec.LookPath(name); err == nil {
			full, _ := filepath.Abs(found) // Abs fails only without a current folder, and the program then counts as missing.
			return full
		}
	}
	return ""
}

// NodePath returns the variable that gives a script the packages that Node would find from a
// folder, and the nearest node_modules. Both are empty if there is none.
func NodePath(dir string) (env []string, nearest string) {
	var found []string
	for ; dir != "" && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if modules := filepath.Join(dir, "node_modules"); isFolder(modules) {
			found = append(found, modules)
		}
	}
	if len(found) == 0 {
		return nil, ""
	}
	found = append(found, filepath.SplitList(os.Getenv("NODE_PATH"))...)
	return []string{"NODE_PATH=" + strings.Join(found, string(filepath.ListSeparator))}, found[0]
}
