// Package worker is a server: the loops that move jobs between the store and handlers,
// and that do its part of the store's upkeep. The packages below decide what happens.
//
// Each loop is a type in a file of its own, with a run method and state that no other
// touches; [New] wires them together. They share two things: an env, which holds the
// settings and the server's identity, and the roster of attempts. A loop may also wake
// another, or hand it an atomic value.
//
// Every job that the store says a server owns is in its roster, or is on its way there
// under the roster's claiming lock, or is a stray that the inspector hands back. A handler
// starts only while the server trusts its lease.
package worker
