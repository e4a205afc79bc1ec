// Package errandtest helps to test programs that use errand: [Run] calls one
// handler, [AssertEnqueued] and [Enqueued] look at what a program enqueued, and
// [Drain] runs all that is due.
//
// All of it works inside a [testing/synctest] bubble, where time.Sleep moves the
// clock of a client from [NewClient], so that delays, retries and schedules take
// no real time. A helper that cannot do its work fails the test.
//
// It uses only the public API and a real server, so a handler behaves as in production.
package errandtest
