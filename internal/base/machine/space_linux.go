package machine

import (
	"os"
	"strings"
)

// space is this boot of the kernel, and the namespace of process IDs within it.
func space() string {
	boot, badBoot := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, badNamespace := os.Readlink("/proc/self/ns/pid")
	if badBoot != nil || badNamespace != nil {
		return ""
	}
	return strings.TrimSpace(string(boot)) + " " + namespace
}
