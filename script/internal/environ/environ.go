package environ

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// OnWindows says that this server runs on Windows.
const OnWindows = runtime.GOOS == "windows"

// Check refuses names and values that no process can be given.
func Check(env map[string]string) error {
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return fmt.Errorf("%.80q cannot be an environment variable: its name is empty or has =, or it holds NUL", name)
		}
	}
	return nil
}

// Inherited is the server's environment without errand's own settings, which
// hold its token and its store's URL, and without what systemd meant for the server alone.
func Inherited() []string {
	own := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return strings.HasPrefix(name, "ERRAND_") || name == "NOTIFY_SOCKET" || name == "WATCHDOG_USEC" || name == "WATCHDOG_PID"
	})
	// Python would otherwise keep its output back until it exits, and on Windows
	// print in another code page than the console's.
	return slices.Concat([]string{"PYTHONUNBUFFERED=1", "PYTHONIOENCODING=utf-8"}, dotnetEnv(), own)
}

// Zone puts a process in a zone, as WEBSITE_TIME_ZONE does on Azure. Windows
// has one zone for the whole machine, and its C runtime misreads an IANA name in TZ.
func Zone(zone string) []string {
	if zone == "" || OnWindows {
		return nil
	}
	return []string{"TZ=" + zone}
}

// ZoneWarning says why a process's clock would not be in a zone on this server.
func ZoneWarning(zone string) string {
	location, err := time.LoadLocation(zone)
	if zone == "" || err != nil { // The script's schedule reports a zone that is not known.
		return ""
	}
	differs := func(other *time.Location) bool {
		return slices.ContainsFunc([]time.Time{time.Now(), time.Now().AddDate(0, 6, 0)}, func(t time.Time) bool {
			return t.In(location).Format("-0700") != t.In(other).Format("-0700")
		})
	}
	if OnWindows && differs(time.Local) {
		return fmt.Sprintf("its process is not in the zone %s, since Windows gives every process the machine's; set that with tzutil", zone)
	}
	_, missing := os.Stat(filepath.Join(cmp.Or(os.Getenv("TZDIR"), "/usr/share/zoneinfo"), zone))
	if !OnWindows && missing != nil && differs(time.UTC) {
		return fmt.Sprintf("its process is not in the zone %s, which the server lacks; install tzdata", zone)
	}
	return ""
}

// Own returns a script's own variables, and then those of its env file, which override them.
func Own(variables map[string]string, file string) (env []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	if file == "" {
		return env, nil
	}
	secrets, err := readEnvFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w%s", err, WhereRelative(file))
	}
	if err != nil {
		return nil, fmt.Errorf("its env_file cannot be read: %w", err)
	}
	return append(env, secrets...), nil
}

// WhereRelative returns the end of an error about a missing file, which says where a relative name leads.
func WhereRelative(name string) string {
	full, err := filepath.Abs(name)
	if err != nil || filepath.IsAbs(name) {
		return ""
	}
	return fmt.Sprintf(" (that is %s: a relative path starts at the server's folder, not the script's)", full)
}
