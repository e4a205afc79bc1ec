// Package redisstore keeps errand's jobs in Redis 7 or later, or in Valkey.
//
// Jobs are as durable as Redis is set to be: turn on appendonly. A Redis that
// may evict them is refused, and no store is created on one that would lose them
// at a restart; see [AcceptDataLoss].
//
// The store owns the keys under its prefix, and touches no others. Each job is on one
// shelf, which is a sorted set of one lane and state, or else in the inbox of new jobs
// that scripts shelve before they read. A write checks all of its guards before it
// changes anything, and is never sent twice.
package redisstore
