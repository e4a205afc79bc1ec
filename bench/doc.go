// Command bench measures errand beside its peers, prints the figures as
// Markdown, and exits non-zero if a required target is missed.
//
// Each group_*.go file registers a group of workloads, which is one table of the
// report. The runner takes a workload through several trials, each on a fresh
// store, alternating errand with what it is compared with. Each lib_*.go file
// puts one library behind the same small interface.
//
// A workload that needs separate processes starts a fleet. Its children are this
// program again, each given a role. They record what happens to every job in a
// ledger, which is memory that they share with the parent, and can reach the store
// through a proxy that adds delay and counts statements.
package main
