// Package lease decides who holds a name, without comparing two clocks.
//
// A holder rewrites a record again and again, and trusts its lease for part of
// a term from when it sent its last successful write. Others judge it gone once
// they have watched the record's version stand still for a whole term.
//
// It owns the records of named leases, and touches no job.
package lease
