package script

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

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
	// Python would otherwise keep its output back until it exits, and on Windows
	// print in another code page than the console's.
	return slices.Concat([]string{"PYTHONUNBUFFERED=1", "PYTHONIOENCODING=utf-8"}, dotnetEnv(), own)
}

// zoneEnv puts a process in a zone, as WEBSITE_TIME_ZONE does on Azure. Windows
// has one zone for the whole machine, and its C runtime misreads an IANA name in TZ.
func zoneEnv(zone string) []string {
	if zone == "" || onWindows {
		return nil
	}
	return []string{"TZ=" + zone}
}

// zoneWarning says why a process's clock would not be in a zone on this server.
func zoneWarning(zone string) string {
	location, err := time.LoadLocation(zone)
	if zone == "" || err != nil { // its schedule reports a zone that is not known
		return ""
	}
	differs := func(other *time.Location) bool {
		return slices.ContainsFunc([]time.Time{time.Now(), time.Now().AddDate(0, 6, 0)}, func(t time.Time) bool {
			return t.In(location).Format("-0700") != t.In(other).Format("-0700")
		})
	}
	if onWindows && differs(time.Local) {
		return fmt.Sprintf("its process is not in the zone %s, since Windows gives every process the machine's; set that with tzutil", zone)
	}
	_, missing := os.Stat(filepath.Join(cmp.Or(os.Getenv("TZDIR"), "/usr/share/zoneinfo"), zone))
	if !onWindows && missing != nil && differs(time.UTC) {
		return fmt.Sprintf("its process is not in the zone %s, which the server lacks; install tzdata", zone)
	}
	return ""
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
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w%s", err, whereRelative(s.EnvFile))
	}
	if err != nil {
		return nil, fmt.Errorf("its env_file cannot be read: %w", err)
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
