// Package intercept lets a test delay, fail, count or alter a store's reads of jobs.
// It imports only package store, and must cover every method that reads jobs.
package intercept
