// Package stats counts attempts, by minute and by kind, in records that outlive the jobs.
//
// It owns those records and touches no job. A figure may be short after a lost reply,
// and is never counted twice.
package stats
