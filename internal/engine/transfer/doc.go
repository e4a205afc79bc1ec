// Package transfer moves jobs and records between stores, by way of a file.
//
// It owns the records of an import, and copies all others as they are; package keyspace
// says which go. An export changes nothing. No server can start on a store that holds
// only part of one, and an import that was cut short goes on where it stopped.
package transfer
