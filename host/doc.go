// Package host runs the long-lived parts of a program: it starts them in
// order, watches them, and stops them in reverse on SIGINT or SIGTERM.
//
// A service is anything with a Run method. [Every], [HTTP] and [WorkQueue]
// cover the common ones. A host tells systemd or the Windows service manager
// how it is doing when one of them started the process.
//
// The package owns the signals and the shutdown budget, and knows nothing of jobs or
// stores. Run never waits past the budget, whatever a service does.
package host
