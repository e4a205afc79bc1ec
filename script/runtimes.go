package script

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/errand/errand/script/internal/bundle"
)

// This file helps .NET, Node and Python programs to find their runtimes and packages.

// dotnetElsewhere returns where a .NET program's own launcher would look for dotnet.
func dotnetElsewhere() (places []string) {
	roots := []string{os.Getenv("DOTNET_ROOT"), standardDotnetRoot()}
	if !onWindows {
		registered, _ := os.ReadFile("/etc/dotnet/install_location") // most machines have none
		roots = []string{roots[0], strings.TrimSpace(string(registered)), roots[1], "/usr/local/share/dotnet"}
	}
	for _, root := range roots {
		if filepath.IsAbs(root) {
			places = append(places, filepath.Join(root, "dotnet"))
		}
	}
	return places
}

func standardDotnetRoot() string {
	if onWindows {
		return filepath.Join(os.Getenv("ProgramFiles"), "dotnet")
	}
	return "/usr/share/dotnet"
}

// dotnetEnv tells a .NET program's launcher, which does not search PATH, of the dotnet there.
func dotnetEnv() []string {
	program, err := filepath.EvalSymlinks(findProgram("dotnet"))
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

const nodeModules = "node_modules"

// shareNodeModules gives working copies the packages that Node would find from
// the watched folder, where Kudu runs such scripts, and returns the variable for that.
func (r *Runner) shareNodeModules() (env []string) {
	if r.config.WatchDir == "" {
		return nil
	}
	var found []string
	for dir := r.config.WatchDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if modules := filepath.Join(dir, nodeModules); isFolder(modules) {
			found = append(found, modules)
		}
	}
	if len(found) == 0 {
		return nil
	}
	// Node's import reads no NODE_PATH, but looks in the folders above a script.
	r.workspace.link(nodeModules, found[0])
	found = append(found, filepath.SplitList(os.Getenv("NODE_PATH"))...)
	return []string{"NODE_PATH=" + strings.Join(found, string(filepath.ListSeparator))}
}

const missingModuleHint = "A script runs from a copy of its own folder, so it reaches no other file of the site. " +
	"Put what it needs in that folder; packages may also be in a " + nodeModules + " above the server's watched folder."

func missesNodeModule(line string) bool { return strings.Contains(line, "MODULE_NOT_FOUND") }

var venvHome = regexp.MustCompile(`(?m)^home\s*=\s*(.*?)\s*$`)

// venvPython returns the interpreter of the virtual environment in a script's
// folder. If there is one that cannot work on this server, it returns a remark.
func venvPython(dir string) (python, remark string) {
	for _, name := range []string{".venv", "venv", "env"} {
		config, err := os.ReadFile(filepath.Join(dir, name, bundle.VenvMarker))
		if err != nil {
			continue
		}
		python = findProgram(filepath.Join(dir, name, "bin", "python"), filepath.Join(dir, name, "Scripts", "python"))
		if home := venvHome.FindSubmatch(config); python == "" || home == nil || !isFolder(string(home[1])) {
			return "", "The Python that " + name + " was made with is not on this server, so its packages are not used"
		}
		return python, ""
	}
	return "", ""
}

// venvEnv activates the virtual environment in a script's folder, if it has one that works.
func venvEnv(dir string) []string {
	python, _ := venvPython(dir)
	if python == "" {
		return nil
	}
	programs := filepath.Dir(python)
	return []string{"VIRTUAL_ENV=" + filepath.Dir(programs), "PATH=" + programs + string(filepath.ListSeparator) + os.Getenv("PATH")}
}
