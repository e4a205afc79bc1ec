// Package payload turns arguments and results into JSON and back without
// changing them on the way.
// It also describes their types and masks their secrets. It knows nothing of jobs or
// stores. No error quotes a value, since any field may be secret, and shapes are stored.
package payload
