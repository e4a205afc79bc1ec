// Package journal buffers a script's output on its way to a log. It reaches the store
// only through the writer that it is given. Its memory is bounded: when the writer
// falls behind, the oldest lines are dropped, and the log says how many.
package journal
