// Package testrig owns the steps that the tests of the API and the system tests
// share. It uses only the public API. A step that goes wrong ends its test, and
// no step waits for longer than the rig's context lasts.
package testrig
