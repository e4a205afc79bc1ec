// Package testserver owns the throwaway servers of tests and benchmarks, and a
// proxy that breaks connections to them. It imports nothing of errand's. Each
// server listens only on loopback, writes only to a temporary folder of its own,
// and ends with the test that started it.
package testserver
