//go:build windows

// This file joins package host in builds for Wine, whose services run outside
// session 0, so that svc.IsWindowsService does not know them.

package host

import (
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"
)

func isWineService() (bool, error) {
	all, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return false, err
	}
	defer windows.CloseHandle(all)
	var p windows.ProcessEntry32
	p.Size = uint32(unsafe.Sizeof(p))
	for err = windows.Process32First(all, &p); err == nil; err = windows.Process32Next(all, &p) {
		if int(p.ProcessID) == os.Getppid() {
			return strings.EqualFold(windows.UTF16ToString(p.ExeFile[:]), "services.exe"), nil
		}
	}
	return false, nil
}
