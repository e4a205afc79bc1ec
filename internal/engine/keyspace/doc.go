// Package keyspace lists every class of record: its key or prefix, the package that
// owns it, and what an export and a due time do with it.
//
// It touches no store. Only a class's owner writes its records.
// The keys are stored, so they never change.
package keyspace
