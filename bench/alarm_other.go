//go:build !linux

package main

import "time"

// An alarm sleeps for short times, as accurately as the runtime does.
type alarm struct{}

func newAlarm() (alarm, error) { return alarm{}, nil }

func (alarm) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (alarm) close() {}
