// Package notation reads values as people write them in flags, settings and
// requests. An error says what is wanted; the caller says where it went wrong.
// It reads no store, and every front end uses it, so that a value means the same in all.
package notation
