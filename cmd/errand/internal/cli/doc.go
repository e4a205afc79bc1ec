// Package cli is the command line of the errand binary. It owns every command but serve
// and service; the function commands lists them. A command's Use line decides how many
// arguments it takes. Commands change jobs only through the public API, print only through
// package console, and choose an exit code by the error that they return.
package cli
