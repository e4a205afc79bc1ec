// Package sqlitestore keeps errand's jobs in a SQLite file, which the
// processes of one machine can share. It uses modernc.org/sqlite, so it needs
// no cgo. A program that already has a SQLite driver wants package sqlitedb.
//
// This package owns the file, its backups and its pools, and sqlitedb owns the tables.
// Only SQLite opens a file that is in use, since any close drops the process's locks on it.
package sqlitestore
