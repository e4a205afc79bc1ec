// Errand runs background jobs, serves their dashboard, and inspects and controls
// them from a shell. Run errand --help for its commands.
//
// This package only calls internal/cli, and links the time zones.
package main
