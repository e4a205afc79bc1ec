package machine

import "syscall"

func space() string {
	boot, _ := syscall.Sysctl("kern.bootsessionuuid") // Without it, no process is known to be gone.
	return boot
}
