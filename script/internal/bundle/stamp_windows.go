package bundle

import (
	"io/fs"
	"syscall"
)

// changeStamp differs once a file has been replaced by another, which is as much as a listing tells here.
func changeStamp(info fs.FileInfo) int64 {
	return info.Sys().(*syscall.Win32FileAttributeData).CreationTime.Nanoseconds()
}
