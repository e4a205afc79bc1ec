package sqlitedb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/errand/errand/store/internal/upkeep"
)

// Check implements [store.Store].
func (s *Store) Check(ctx context.Context) ([]string, error) {
	warnings, err := s.operations.Check(ctx)
	return append(warnings, upkeep.Warnings(s.db.wal.task)...), err
}

// Check looks at the database itself.
func (o operations) Check(ctx context.Context) ([]string, error) {
	return fetch(ctx, o, func(s *session) (warnings []string, err error) {
		file, err := s.file()
		if err != nil {
			return nil, err
		}
		if file == "" {
			return []string{"The database is not in a file, so its jobs end with the process. Give it a path."}, nil
		}
		var mode string
		if err := s.row("SELECT journal_mode FROM pragma_journal_mode", nil, &mode); err != nil {
			return nil, err
		}
		switch mode {
		case "wal":
		case "off", "memory":
			warnings = append(warnings, fmt.Sprintf(
				"With journal_mode=%s a crash can corrupt the database. Run PRAGMA journal_mode=WAL.", mode))
		default:
			warnings = append(warnings, fmt.Sprintf(
				"With journal_mode=%s commits are slow and block readers. Run PRAGMA journal_mode=WAL.", mode))
		}
		if size := walSize(file); size > walAlarm {
			warnings = append(warnings, fmt.Sprintf(
				"The write-ahead log has grown to %d MiB. End the transaction that some program keeps open on %q, or free some space on its disk.", size>>20, file))
		}
		if err := newHintFile(file).check(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			warnings = append(warnings, fmt.Sprintf(
				"Servers find the jobs of other processes only by polling (%v). Move that file away, and a server makes a new one.", err))
		}
		warning, err := s.driverWarning()
		if warning != "" {
			warnings = append(warnings, warning)
		}
		return warnings, err
	})
}
