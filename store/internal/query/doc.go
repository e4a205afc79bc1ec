// Package query holds what the stores share of reading a page of jobs: the
// arguments of the read, the test of a job against them, and cursors.
//
// It does no I/O. Records may hold a cursor, so the text of one must not change.
package query
