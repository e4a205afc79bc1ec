//go:build !windows

package private

import (
	"fmt"
	"os"
)

// create makes a new file that only this user can read.
func create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// Check refuses a token's file to which other users have access.
func Check(file *os.File) error {
	info, err := file.Stat()
	if err == nil && info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("other users have access to %s; delete it to get a new token, or chmod 600 it", file.Name())
	}
	return err
}
