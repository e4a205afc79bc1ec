// Package search finds jobs, waits for their end, groups their failures, and acts on all that match.
//
// It owns no record, and changes jobs only through package lifecycle. A listing is
// no snapshot. It never shows a job that is being erased, and never lets a search
// for text match a secret.
package search
