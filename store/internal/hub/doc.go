// Package hub carries hints between the users of one store value, and merges them on
// their way to other processes. The store does the I/O. A hint reaches the watchers
// in this process before Notify returns, and Notify never waits for the network.
package hub
