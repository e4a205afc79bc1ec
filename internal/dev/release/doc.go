// Release builds errand's release archives and their checksums. Run it from the
// root of a git checkout:
//
//	go run ./internal/dev/release [-out DIR] [OS/ARCH...]
//
// It ships only tracked files and leaves files only in DIR. A commit always gives
// the same bytes. The version is the commit's tag, or else a pseudo-version.
package main
