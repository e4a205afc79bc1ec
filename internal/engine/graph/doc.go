// Package graph answers questions about how jobs are tied together: in which order
// drafts can be stored, whether a job would wait for itself, and whether an ended job
// is still needed.
//
// It reads jobs and edges, owns no record and writes nothing.
package graph
