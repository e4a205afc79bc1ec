package script

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const maxEnvFile = 1 << 20

func checkEnv(env map[string]string) error {
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return fmt.Errorf("%.80q cannot be an environment variable: its name is empty or has =, or it holds NUL", name)
		}
	}
	return nil
}

// inheritedEnv is the server's environment without errand's own settings, which
// hold its token and its store's URL, and without what systemd meant for the server alone.
func inheritedEnv() []string {
	own := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return strings.HasPrefix(name, "ERRAND_") || name == "NOTIFY_SOCKET" || name == "WATCHDOG_USEC" || name == "WATCHDOG_PID"
	})
	// Python would otherwise keep its output back until it exits.
	return append([]string{"PYTHONUNBUFFERED=1"}, own...)
}

// environment returns a script's own variables; of two with one name, the later counts.
func (s *Settings) environment() (env []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		env = append(env, name+"="+s.Env[name])
	}
	if s.EnvFile == "" {
		return env, nil
	}
	secrets, err := readEnvFile(s.EnvFile)
	if err != nil {
		return nil, fmt.Errorf("its env_file cannot be read: %w%s", err, whereRelative(s.EnvFile))
	}
	return append(env, secrets...), nil
}

// whereRelative ends an error about a file on the server, if its name is relative.
func whereRelative(name string) string {
	full, err := filepath.Abs(name)
	if err != nil || filepath.IsAbs(name) {
		return ""
	}
	return fmt.Sprintf(" (that is %s: a relative path starts at the server's folder, not the script's)", full)
}

var envLine = regexp.MustCompile(`^(?:export\s+)?([\w.:-]+)\s*=\s*(?:"([^\x00]*)"|'([^\x00]*)'|([^\x00]*))$`)

// readEnvFile expands nothing, so that a password may hold $ or #. Its errors
// quote nothing from the file.
func readEnvFile(name string) (env []string, err error) {
	if info, err := os.Stat(name); err == nil && (!info.Mode().IsRegular() || info.Size() > maxEnvFile) {
		return nil, fmt.Errorf("%s is not a file of up to %d MiB", name, maxEnvFile>>20)
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(string(decodeText(data)), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		m := envLine.FindStringSubmatch(line)
		if m == nil || strings.ContainsRune(line, '\uFFFD') {
			return nil, fmt.Errorf("line %d of %s is not NAME=value in UTF-8", i+1, name)
		}
		env = append(env, m[1]+"="+m[2]+m[3]+m[4])
	}
	return env, nil
}
