// Package teststore owns the list of stores that a test runs on. It uses only
// anystore and the test servers. Every URL that it gives out names an empty store
// that no other test has.
package teststore
