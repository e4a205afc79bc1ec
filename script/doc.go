// Package script runs scripts and programs as jobs: on demand, on a schedule or
// for ever. It follows Azure WebJobs, so that a WebJob runs unchanged.
//
// A [Client] deploys, inspects and controls scripts through the store, from any
// process. A [Runner] runs them on a server.
//
//	scripts := script.NewClient(client)
//	report := script.Ref{Name: "report", Type: script.Triggered}
//	_, err := scripts.Deploy(ctx, report, script.FromPath("report.zip"))
//	id, err := scripts.Run(ctx, report, script.RunOptions{Arguments: "--month 3"})
//
// A run of a triggered script is an ordinary job, for [errand.Client.Wait],
// [errand.Client.Cancel] and [errand.Client.Log]. A call that is refused changes
// nothing, and its error matches [errand.ErrInvalid], [errand.ErrNotFound] or
// [errand.ErrState].
//
// The package owns the store's records of scripts, their files, the site, runners and
// continuous scripts' logs. It touches jobs and schedules through [errand.Client].
// A version's files are all stored before one commit makes it current, and a
// script's record alone decides its kind and its schedule.
package script
