// Package joblog stores and reads the logs of jobs.
//
// A log is a run of lines, each at a byte offset that never changes, so that adding a
// part twice is harmless. The newest lines live in the job, and a short log thus costs
// no write of its own. The rest are records keyed by offset. Offsets that hold nothing
// are a gap.
//
// It owns those records and the count of their size. Of a job it touches only Log.
package joblog
