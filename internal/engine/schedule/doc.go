// Package schedule stores recurring jobs and fires their ticks.
//
// It owns the schedules' records, each of which is due at its next tick, and makes and
// ends runs only through package lifecycle. A tick's run and the schedule's next time
// are one commit, so a tick fires once however many servers try it.
package schedule
