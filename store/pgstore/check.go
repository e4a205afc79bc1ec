package pgstore

import "context"

// checkSQL returns a row for each warning. $1 is the age at which a transaction is old.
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
SELECT format('%s is unlogged, so a crash empties it; run ALTER TABLE %1$s SET LOGGED', oid::regclass)
FROM pg_class WHERE oid = ANY (ARRAY['@jobs', '@labels', '@records', '@counts']::regclass[]) AND relpersistence = 'u'

UNION ALL
SELECT format('%s is old, so vacuum cannot clear finished work and errand''s tables grow; %s', holder, remedy)
FROM (
	SELECT format('the transaction of process %s', pid), 'end it, or set idle_in_transaction_session_timeout'
	FROM pg_stat_activity
	WHERE datname = current_database() AND backend_type = 'client backend'
		AND pid <> pg_backend_pid() AND (xact_start < now() - $1::interval AND coalesce(backend_xmin, backend_xid) IS NOT NULL
			OR greatest(age(backend_xmin), age(backend_xid)) > 1000000)
	UNION ALL
	SELECT format('the prepared transaction %L', gid), 'commit it or roll it back'
	FROM pg_prepared_xacts WHERE database = current_database() AND prepared < now() - $1::interval
	UNION ALL
	SELECT format('the replication slot %I', slot_name), 'let its replica catch up, or drop it'
	FROM pg_replication_slots WHERE age(xmin) > 1000000
) h(holder, remedy)`

// Check implements [store.Store].
func (s *Store) Check(ctx context.Context) ([]string, error) { return s.check(ctx, "5 minutes") }

func (s *Store) check(ctx context.Context, oldAfter string) ([]string, error) {
	var warnings []string
	err := s.read(ctx, statement{
		sql:  s.schema.expand(checkSQL),
		args: []arg{textType.one(oldAfter)},
		each: func(r row) { warnings = append(warnings, r.text(0)) },
	})
	if err != nil {
		return nil, err
	}
	return warnings, nil
}
