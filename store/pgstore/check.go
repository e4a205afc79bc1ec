package pgstore

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/store/internal/upkeep"
)

// checkSQL returns a row for each warning. $1 is the age at which a transaction is old,
// and $2 the current format.
const checkSQL = `
SELECT format('PostgreSQL runs with %s = off, so %s; turn it on', name, harm)
FROM (VALUES
	('fsync', 'a power cut can lose jobs'),
	('full_page_writes', 'a power cut can corrupt jobs on most file systems'),
	('autovacuum', 'errand''s tables grow without end'),
	('track_counts', 'autovacuum does not work and errand''s tables grow without end')
) s(name, harm)
WHERE current_setting(name) = 'off'

UNION ALL
SELECT 'this server or role is read-only, so no job can be stored or run; connect to the primary with a role that may write'
WHERE current_setting('transaction_read_only') = 'on'

UNION ALL
SELECT format('this role lacks %s on %s; grant it', string_agg(privilege, ', '), relation)
FROM unnest(ARRAY['@jobs', '@labels', '@records', '@counts']) relation, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) privilege
WHERE NOT has_table_privilege(relation, privilege) GROUP BY relation

UNION ALL
SELECT 'this role lacks USAGE on the sequence @record_versions; grant it'
WHERE NOT has_sequence_privilege('@record_versions', 'USAGE, UPDATE')

UNION ALL
SELECT format('the store has format %s, and this errand writes only to format %s; run errand migrate as the owner of its tables', version, $2)
FROM @format WHERE version < $2

UNION ALL
SELECT 'this role may not call pg_notify, so other processes find its jobs only by polling; grant it EXECUTE'
WHERE NOT has_function_privilege('pg_notify(text, text)', 'EXECUTE')

UNION ALL
SELECT 'the queue of notifications is over half full, and NOTIFY fails once it is full; end the transaction of the session that listens'
WHERE pg_notification_queue_usage() > 0.5

UNION ALL
SELECT format('%s is unlogged, so a crash empties it; run ALTER TABLE %1$s SET LOGGED', oid::regclass)
FROM pg_class WHERE oid = ANY (ARRAY['@jobs', '@labels', '@records', '@counts']::regclass[]) AND relpersistence = 'u'

UNION ALL
SELECT format('%s is old, so vacuum cannot clear finished work and errand''s tables grow; %s', holder, remedy)
FROM (
	SELECT format('the transaction of process %s', pid), 'end it, or set idle_in_transaction_session_timeout'
	FROM pg_stat_activity
	WHERE datname = current_database()
		AND coalesce(backend_type = 'client backend', usename IS NOT NULL) -- The types of other roles' backends may be hidden.
		AND pid <> pg_backend_pid() AND (xact_start < now() - $1::interval AND coalesce(backend_xmin, backend_xid) IS NOT NULL
			OR greatest(age(backend_xmin), age(backend_xid)) > 1000000)
	UNION ALL
	SELECT format('the prepared transaction %L', gid), 'commit it or roll it back'
	FROM pg_prepared_xacts WHERE database = current_database() AND prepared < now() - $1::interval
	UNION ALL
	SELECT format('the replication slot %I', slot_name), 'let its replica catch up, or drop it'
	FROM pg_replication_slots WHERE age(xmin) > 1000000
) h(holder, remedy)`

// hiddenSQL lists the open transactions that hold back vacuum and whose age this
// role may not see, which are those of other roles.
const hiddenSQL = `
SELECT l.virtualxid, format('process %s (role %I)', a.pid, a.usename) AS holder
FROM pg_stat_activity a JOIN pg_locks l ON l.pid = a.pid AND l.locktype = 'virtualxid' AND l.virtualxid = l.virtualtransaction
WHERE a.datname = current_database() AND a.backend_type IS NULL AND a.usename IS NOT NULL
	AND coalesce(a.backend_xmin, a.backend_xid) IS NOT NULL`

const (
	// hiddenWatch is how long a transaction of unknown age must stay open to be reported.
	hiddenWatch = 2 * time.Second
	// Readers and writers fold the counts long before they have this many rows to spare.
	unfoldedRows = 10_000
)

// Check implements [store.Store].
func (s *Store) Check(ctx context.Context) ([]string, error) { return s.check(ctx, "5 minutes") }

func (s *Store) check(ctx context.Context, oldAfter string) (warnings []string, err error) {
	warnings, err = s.texts(ctx, s.schema.expand(checkSQL), oldAfter, int64(format))
	if err != nil {
		return nil, err
	}
	for _, check := range []func(context.Context) ([]string, error){s.checkCounts, s.checkHidden} {
		more, err := check(ctx)
		if err != nil {
			return warnings, err
		}
		warnings = append(warnings, more...)
	}
	return append(warnings, upkeep.Warnings(s.hints.sending, s.hints.listening)...), nil
}

// texts returns the first column of a query's rows.
func (s *Store) texts(ctx context.Context, sql string, args ...any) (texts []string, err error) {
	err = s.read(ctx, statement{sql: sql, args: args, each: func(r row) { texts = append(texts, r.text(0)) }})
	return texts, err
}

// checkCounts tries a fold that is due. Its error shows why the folds of other processes fail.
func (s *Store) checkCounts(ctx context.Context) ([]string, error) {
	const harm = "errand_counts is not being summed up, so every poll and claim gets slower"
	if spare, err := s.spareCounts(ctx); err != nil || spare <= foldAtSpareRows {
		return nil, err
	}
	if err := s.foldCounts(ctx); err != nil {
		return []string{fmt.Sprintf("%s: %v", harm, err)}, ctx.Err()
	}
	if spare, err := s.spareCounts(ctx); err != nil || spare <= unfoldedRows {
		return nil, err
	}
	return []string{harm + "; another process is trying, so see the servers' logs"}, nil
}

func (s *Store) spareCounts(ctx context.Context) (spare int64, err error) {
	err = s.read(ctx, statement{
		sql:  s.schema.expand("SELECT spare_rows FROM @read_counts(0, '{}', true) WHERE stream IS NULL"),
		each: func(r row) { spare = r.int(0) },
	})
	return spare, err
}

// checkHidden watches the transactions whose age it cannot read, since they may be old.
func (s *Store) checkHidden(ctx context.Context) (warnings []string, err error) {
	open, err := s.texts(ctx, hiddenSQL)
	if err != nil || len(open) == 0 {
		return nil, err
	}
	if !wake.Sleep(ctx, hiddenWatch) {
		return nil, ctx.Err()
	}
	holders, err := s.texts(ctx, "SELECT holder FROM ("+hiddenSQL+") h WHERE virtualxid = ANY ($1)", open)
	if err != nil || len(holders) == 0 {
		return nil, err
	}
	return []string{fmt.Sprintf("this role cannot see the age of the open transaction of %s, which holds back vacuum; "+
		"check again as a role that has pg_read_all_stats", strings.Join(holders, ", "))}, nil
}
