// Package cluster holds what the servers of a store know of each other and agree on:
// who is there, the kinds that they have published, the paused queues and the retention.
//
// It owns those records. It reads jobs to tell whose they are, and changes none. A
// server registers before it claims, and a decision that rests on the list of servers
// is guarded by the record that each coming and going rewrites.
package cluster
