// Package operator has what the dashboard, the command line and the metrics agree
// on: what needs a person, and what that person can do to jobs.
// It only reads the store: its callers make the changes. It must not import package
// script, which telemetry would then link.
package operator
