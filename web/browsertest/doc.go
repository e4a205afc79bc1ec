// Package browsertest drives the dashboard in Chromium. It is a module of its
// own, so that the browser's driver reaches no user's go.mod.
package browsertest
