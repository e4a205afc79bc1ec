// Package chunks owns the records that hold packed bundles, and the marks of uploads.
// It never reads a script's record. A bundle either has a mark or belongs to a script,
// and only one that still has its mark is removed as abandoned.
package chunks
