// Package wake has the two ways in which errand's loops wait.
// It starts no goroutine, sending never blocks, and every wait ends with its context.
package wake
