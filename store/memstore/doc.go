// Package memstore keeps jobs in the memory of one process, where they last
// until it ends. It suits tests, and work that may be lost.
//
// It starts no goroutines and its clock is time.Now, so it works inside a
// testing/synctest bubble.
//
// One lock protects every job, record and index, so each call sees them all in agreement.
package memstore
