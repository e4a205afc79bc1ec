// Package upkeep reports a store's own recurring work when it keeps failing.
// No caller waits for that work, so its errors have nowhere else to go.
//
// It writes only to slog's default logger, and never for a passing fault.
package upkeep
