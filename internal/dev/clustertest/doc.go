// Package clustertest tests the promises that involve several processes, crashes
// and callers' transactions. It has only tests, which run on Unix. They may kill
// or cut off only what they started, and never stop a shared server.
package clustertest
