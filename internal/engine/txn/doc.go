// Package txn commits changes to a store, guarded by what they read, and keeps the
// store's clock.
//
// A rule is a function on a [Tx]. [DB.Update] runs it, commits, and runs it again
// after a conflict or a lost reply. So a rule must have no effect outside its Tx that
// a repeat would double, and when [Tx.Unsure] is set, it must look whether its
// change is already there.
//
// A record that many processes change gets notes in place of rewrites; see [Tx.Busy].
//
// The package knows jobs and records, and nothing of what happens to a job next.
// It owns the record
// of the clock.
package txn
