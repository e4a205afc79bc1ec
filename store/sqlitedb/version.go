package sqlitedb

import "fmt"

// hasResetBug reports whether a version of SQLite has the WAL-reset bug, in which a
// checkpoint that races with another connection's write can corrupt the database.
// The versions are those of https://sqlite.org/wal.html#walresetbug.
func hasResetBug(version string) bool {
	var minor, patch int
	if _, err := fmt.Sscanf(version, "3.%d.%d", &minor, &patch); err != nil {
		return false
	}
	if firstFixed, ok := map[int]int{44: 6, 50: 7, 51: 3}[minor]; ok {
		return patch < firstFixed
	}
	return minor < 51
}

// driverWarning says why the driver endangers this database, if it does.
func (s *session) driverWarning() (string, error) {
	var version, mode string
	err := s.row("SELECT sqlite_version(), journal_mode FROM pragma_journal_mode", nil, &version, &mode)
	if err != nil || mode != "wal" || !hasResetBug(version) {
		return "", err
	}
	return fmt.Sprintf("The driver has SQLite %s, whose WAL-reset bug can corrupt a database that two connections write to. "+
		"Upgrade to one with SQLite 3.51.3 or later.", version), nil
}
