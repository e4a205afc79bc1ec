package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"
)

// LogFile holds the settings of a log file that is rotated by size. One process
// at a time may write to it.
type LogFile struct {
	Path      string        `help:"also log to this file"`
	Format    Format        `help:"console or json, if not as logging.format"`
	MaxSizeMB uint16        `help:"size at which the file is rotated; 100 if not set"`
	MaxFiles  uint16        `help:"rotated files to keep; 10 if not set"`
	MaxAge    time.Duration `help:"delete rotated files that are older, in whole days"`
	Compress  bool          `help:"gzip rotated files"`
}

func (f LogFile) open() (*rotatingFile, error) {
	path, err := filepath.Abs(f.Path)
	if err != nil {
		return nil, err
	}
	// Rotation renames whatever is at the path, and lumberjack does so at once to
	// anything that it cannot open.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", printable(f.Path))
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	if err := touchAndSync(path); err != nil {
		return nil, err
	}
	const day = 24 * time.Hour
	return &rotatingFile{file: &lumberjack.Logger{
		Filename:   path,
		MaxSize:    int(cmp.Or(f.MaxSizeMB, 100)),
		MaxBackups: int(cmp.Or(f.MaxFiles, 10)),
		MaxAge:     int(max(0, f.MaxAge+day-1) / day),
		Compress:   f.Compress,
	}}, nil
}

// A rotatingFile remembers a failed write, since slog discards the error.
type rotatingFile struct {
	file *lumberjack.Logger

	mu  sync.Mutex
	err error
}

func (r *rotatingFile) Write(record []byte) (int, error) {
	n, err := r.file.Write(record)
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.err == nil {
			r.err = fmt.Errorf("records are missing from the log file: %w", err)
			fmt.Fprintln(os.Stderr, r.err)
		}
	}
	return n, err
}

func (r *rotatingFile) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.err, r.file.Close(), touchAndSync(r.file.Filename))
}

func touchAndSync(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
