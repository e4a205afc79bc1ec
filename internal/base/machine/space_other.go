//go:build !linux && !darwin && !windows

package machine

func space() string { return "" }
