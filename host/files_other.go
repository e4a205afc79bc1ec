//go:build !unix

package host

// fileLimit returns how many handles Windows lets a process have open.
func fileLimit() int { return 1 << 24 }
