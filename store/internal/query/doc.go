// Package query holds what the stores share of reading: the arguments of a page,
// cursors, and the merging of ordered sources. It does no I/O. Records may hold a
// cursor, so the text of one must not change.
package query
