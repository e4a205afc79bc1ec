package jsonview

// List applies f to each item. The result is never nil, which JSON would write as null.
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
