// Package sqlitedb keeps errand's jobs in a SQLite database that the program
// opened itself, with any database/sql driver. It imports none. A program
// that has no driver yet wants package sqlitestore.
//
// The tables are named errand_*. The program's tables, its user_version and
// its journal mode are left alone.
//
// Each call is one transaction, and a write updates errand_counts along with the jobs.
// A borrowed connection goes back to the pool with the settings that it came with.
// Hints reach other processes through a small file beside the database.
package sqlitedb
