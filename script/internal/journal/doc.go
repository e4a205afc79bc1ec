// Package journal buffers a script's output on its way to a log, and owns the records of
// continuous scripts' logs. A script never waits for the store, and memory is bounded:
// when writes fall behind, the oldest lines are dropped, and the log says how many.
package journal
