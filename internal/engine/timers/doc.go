// Package timers acts on the records that are due, and on a clock that has stepped back.
//
// It owns no record: it hands each to the package that does. Any server may call it at
// any time, since every change is guarded and one commit wins. A record that is damaged,
// or that only a later version knows, is put off and holds up no other.
package timers
