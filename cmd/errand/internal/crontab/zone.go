package crontab

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strings"
)

// LocalZone returns the IANA name of this machine's zone, which package time does not tell.
func LocalZone() (string, error) {
	name := strings.TrimPrefix(os.Getenv("TZ"), ":")
	if name == "" || strings.HasPrefix(name, "/") {
		file := cmp.Or(name, "/etc/localtime")
		target, err := os.Readlink(file)
		if errors.Is(err, fs.ErrNotExist) && runtime.GOOS != "windows" {
			return "UTC", nil
		}
		var named bool
		_, name, named = strings.Cut(cmp.Or(target, file), "zoneinfo/")
		if !named {
			return "", errors.New("this machine does not name its zone")
		}
	}
	return name, CheckZone(name)
}
