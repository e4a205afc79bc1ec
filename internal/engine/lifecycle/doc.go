// Package lifecycle holds every rule about what happens to a job next: enqueueing,
// claiming, concluding, gates, keys, parents, batches and retention. It runs no loop.
// Clients and hosts of workers call it, and it reads, decides and commits.
//
// It is the only package that changes a job's state, and it owns the records that tie
// jobs together. A change and all that follows from it are one commit, or that commit
// leaves a due record from which any server goes on; see [Tx.settle].
//
// A plain job runs the same rules on an offline Tx, and goes through the store's Insert
// and Exchange in bulk. The first rule that needs to read something sends the job down
// the guarded path instead, so no code has to say which jobs are plain.
package lifecycle
