// Package pgstore keeps errand's jobs in PostgreSQL 14 or later.
//
//	store, err := pgstore.Open(ctx, "postgres://app@db.example.com/shop")
//
// It also works through PgBouncer in transaction mode, with no special setting.
//
// The store owns the tables and functions named errand_* in one schema, and changes
// nothing else. Each write is one transaction and one round trip. The index keeps
// the jobs of one lane in one state together as a stream, and a write adds a row to
// errand_counts for the streams that it changes, so that writers share no row. The
// comment at the top of sql/claim.sql says how jobs are claimed.
package pgstore
