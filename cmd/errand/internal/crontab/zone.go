package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"time"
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

// CheckZone refuses what is not the IANA name of a zone.
func CheckZone(name string) error {
	if _, err := time.LoadLocation(name); err != nil || name == "" || name == "Local" {
		return fmt.Errorf("%.60q is not an IANA zone such as Europe/Paris", name)
	}
	return nil
}
