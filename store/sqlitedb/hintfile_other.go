//go:build !unix

package sqlitedb

import (
	"io/fs"
	"os"
)

const noFollow = 0

// copyOwner has nothing to do: on Windows a new file takes its rights from its folder.
func copyOwner(*os.File, fs.FileInfo) {}
