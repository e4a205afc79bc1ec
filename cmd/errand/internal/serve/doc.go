// Package serve is errand serve. It owns the config file's settings, the tokens, the wiring
// of a server with its scripts, triggers and dashboard, and the Windows service. It checks
// the declared jobs before it opens the store, and prints a token only to a terminal.
package serve
