// Package systemtest tests whole behaviours, such as batches, limits, schedules
// and the sweep, with clients and servers in one process. It has only tests.
// They may wrap a store or read its records, and must also pass on Windows.
package systemtest
