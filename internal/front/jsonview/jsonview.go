// Package jsonview is the JSON of jobs, schedules, queues, servers and scripts, for
// the API and the command line alike. Secrets are masked. The doc and enum tags go
// into the OpenAPI document.
package jsonview

// List maps a list, and never to JSON's null.
func List[A, B any](from []A, f func(A) B) []B {
	to := make([]B, len(from))
	for i, v := range from {
		to[i] = f(v)
	}
	return to
}

func optional[A, B any](from *A, f func(A) B) *B {
	if from == nil {
		return nil
	}
	return new(f(*from))
}
