// Package lookup owns the reads that the pages and the JSON API share: searches that answer
// in time and can be resumed, the cache, and what needs attention. It never writes to the store.
package lookup
