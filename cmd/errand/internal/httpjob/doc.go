// Package httpjob makes a job of an HTTP request to a fixed address.
//
// Any part of a URL after its host, and any header, may be a secret, and a
// response may echo them. So errors, logs and results hold only the method, the
// host and the status.
// It follows no redirect, and touches a job only as any handler does.
package httpjob
