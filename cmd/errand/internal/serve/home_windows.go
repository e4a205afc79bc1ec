package serve

import (
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf16"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/errand/errand/cmd/errand/internal/exit"
)

// leaveSystemFolder moves serve to %ProgramData%\errand if it was started within
// the Windows folder, as services and scheduled tasks are, so that none of its files land there.
func leaveSystemFolder() error {
	system, badSystem := windows.GetWindowsDirectory()
	current, badCurrent := os.Getwd()
	if err := errors.Join(badSystem, badCurrent); err != nil {
		return err
	}
	if within, err := filepath.Rel(system, current); err != nil || !slices.Contains([]string{".", "system32", "syswow64"}, strings.ToLower(within)) {
		return nil
	}
	home, err := secureHome()
	if err != nil {
		return err
	}
	for _, name := range []string{DefaultStore, "errand.yaml", "errand.json", "errand.token", "errand-scripts"} {
		if _, err := os.Stat(name); err == nil {
			return exit.Usagef("serve keeps no files in %s; move %s* from there to %s", current, name, home)
		}
	}
	return os.Chdir(home)
}

// secureHome returns %ProgramData%\errand, which only the system, administrators and the
// service can open. An account that makes it and is no administrator can open it too.
func secureHome() (string, error) {
	programData, err := windows.KnownFolderPath(windows.FOLDERID_ProgramData, 0)
	if err != nil {
		return "", err
	}
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return "", err
	}
	group, err := windows.StringToSid(administratorsSID)
	if err != nil {
		return "", err
	}
	isAdministrator, err := windows.Token(0).IsMember(group)
	if err != nil {
		return "", err
	}
	self := user.User.Sid.String()
	descriptor, err := windows.SecurityDescriptorFromString(homeRights(self, isAdministrator))
	if err != nil {
		return "", err
	}
	home := filepath.Join(programData, serviceName)
	attributes := &windows.SecurityAttributes{SecurityDescriptor: descriptor}
	attributes.Length = uint32(unsafe.Sizeof(*attributes))
	err = windows.CreateDirectory(windows.StringToUTF16Ptr(home), attributes)
	if errors.Is(err, fs.ErrExist) {
		err = adoptHome(home, descriptor, append(homeAccounts(), self))
	}
	if err != nil {
		return "", fmt.Errorf("preparing %s: %w", home, err)
	}
	return home, nil
}

const systemSID, administratorsSID = "S-1-5-18", "S-1-5-32-544"

func homeAccounts() []string { return []string{systemSID, administratorsSID, serviceSID(serviceName)} }

// homeRights returns the folder's security descriptor as text. It leaves out an administrator's
// own account, whose programs could otherwise have the service run anything without being elevated.
func homeRights(self string, isAdministrator bool) string {
	rights, accounts := "O:BAD:P", homeAccounts()
	if !isAdministrator {
		rights, accounts = "D:P", append(accounts, self)
	}
	for _, account := range accounts {
		rights += "(A;OICI;FA;;;" + account + ")"
	}
	return rights
}

// adoptHome restricts a folder that already exists. Any user can make one in %ProgramData%, or
// add to one that is not closed, and a config file or a script of theirs would run as the service.
func adoptHome(home string, closed *windows.SECURITY_DESCRIPTOR, trusted []string) error {
	const parts = windows.OWNER_SECURITY_INFORMATION | windows.DACL_SECURITY_INFORMATION
	err := filepath.WalkDir(home, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		descriptor, err := windows.GetNamedSecurityInfo(name, windows.SE_FILE_OBJECT, parts)
		if err != nil {
			return err
		}
		owner, _, err := descriptor.Owner()
		if err == nil && !slices.Contains(trusted, owner.String()) {
			return fmt.Errorf("%s belongs to another account; check what is there, and then give it to Administrators with takeown /a /r /f %s", name, home)
		}
		if control, _, _ := descriptor.Control(); name == home && control&windows.SE_DACL_PROTECTED != 0 {
			return errAlreadyClosed
		}
		return err
	})
	if errors.Is(err, errAlreadyClosed) {
		return nil
	} else if err != nil {
		return err
	}
	list, _, err := closed.DACL()
	if err != nil {
		return err
	}
	return windows.SetNamedSecurityInfo(home, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION|windows.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, list, nil)
}

// errAlreadyClosed ends the walk of a folder whose trusted owner has chosen its access list, which is then kept.
var errAlreadyClosed = errors.New("the folder inherits no rights")

// serviceSID returns the ID of the account NT SERVICE\name. Windows derives it from
// the name, so it is known before the service exists.
func serviceSID(name string) string {
	hash := sha1.New()
	_ = binary.Write(hash, binary.LittleEndian, utf16.Encode([]rune(strings.ToUpper(name)))) // Writing to a hash cannot fail.
	sid := "S-1-5-80"
	for part := range slices.Chunk(hash.Sum(nil), 4) {
		sid += fmt.Sprint("-", binary.LittleEndian.Uint32(part))
	}
	return sid
}
