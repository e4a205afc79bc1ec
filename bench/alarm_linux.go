package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An alarm sleeps for short times accurately, and holds no thread meanwhile.
// On Linux, time.Sleep can be late by a millisecond, which is as much as a proxy's whole delay.
type alarm struct {
	descriptor int
	file       *os.File
}

func newAlarm() (alarm, error) {
	descriptor, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return alarm{}, err
	}
	return alarm{descriptor, os.NewFile(uintptr(descriptor), "timerfd")}, nil
}

func (a alarm) sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(a.descriptor, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err := a.file.Read(expirations[:])
	return err
}

func (a alarm) close() { _ = a.file.Close() }
