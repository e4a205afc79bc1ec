// Package private makes files that other users cannot read, for tokens and exports.
// A file is private from the moment that it exists, and none is ever overwritten.
package private
