package pgstore

// CheckWithAge is Check with another idea of when a transaction is old.
var CheckWithAge = (*Store).check
