//go:build !windows

package cli

import (
	"fmt"
	"os"
)

// createPrivate makes a new file that only this user can read.
func createPrivate(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func checkPrivate(file *os.File) error {
	info, err := file.Stat()
	if err == nil && info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("other users have access to %s; delete it to get a new token, or chmod 600 it", file.Name())
	}
	return err
}
