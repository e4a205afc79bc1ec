// Package job has a job as the engine sees it: the store's columns, the details
// that are encoded beside them, and the kind from which a draft takes its defaults.
//
// It touches no store and makes no decision. The numbers of states and the tags of
// fields are stored, so they never change; a new field gets the next tag in details.go.
package job
