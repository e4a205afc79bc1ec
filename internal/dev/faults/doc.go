//go:build unix

// Command faults runs producers and servers as real processes on a throwaway
// store, injects faults, and checks the promises of docs/reliability.md. It harms
// only the processes that it started. Its evidence is a ledger file for each
// process, kept outside the store, so that no fault can change it.
package main
