{{- /*
The files of this folder make one script. In them, the sign @ stands for the
schema and the prefix of errand's names.

Statements live in functions because those keep their plans and their planner
settings behind a pooler too, and are called alike through every driver.

tables.sql makes a store of format 1. Each later format has a step below, which
new stores take too. A migration then replaces the other files' functions.
*/ -}}
-- Creates errand's tables and functions, or brings them up to date.
DO $migration$
DECLARE
	identity text := 'errand_id_' || replace(gen_random_uuid()::text, '-', '');
	callers_lock_timeout text := current_setting('lock_timeout');
	stored int;
	outdated regprocedure;
BEGIN
PERFORM pg_advisory_xact_lock(hashtextextended('@format', 0));
IF NOT EXISTS (
	SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE n.nspname = '{{.Schema}}' AND c.relname = 'errand_format'
) THEN
-- IF NOT EXISTS would demand the right to create schemas even where there is one.
IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{{.Schema}}') THEN
	CREATE SCHEMA "{{.Schema}}";
END IF;

CREATE TABLE @format (version int NOT NULL, oldest_reader int NOT NULL, identity text NOT NULL);
INSERT INTO @format VALUES (1, 1, identity);
-- This name lets any transaction ask the catalog whether it is in this store's
-- database, where a query of a missing table would abort it.
EXECUTE format('CREATE UNIQUE INDEX %I ON @format ((true))', identity);

{{template "tables.sql"}}
ELSIF current_setting('transaction_isolation') <> 'read committed' AND (SELECT version FROM @format) < {{.Format}} THEN
	RAISE 'errand''s migration must see the latest jobs, so run it at the isolation level READ COMMITTED';
END IF;

SELECT version INTO stored FROM @format;
IF stored >= {{.Format}} THEN
	RETURN;
END IF;

-- While this waits for a table, so does every server. They lock the tables in
-- any order, so it lets go and tries again before that counts as a deadlock.
SET LOCAL lock_timeout = '250ms';
FOR tries_left IN REVERSE 11..0 LOOP
	BEGIN
		LOCK @jobs, @records, @counts, @format;
		EXIT;
	EXCEPTION WHEN lock_not_available THEN
		IF tries_left = 0 THEN
			RAISE;
		END IF;
	END;
END LOOP;

IF stored < 2 THEN
{{template "format2.sql" .}}
END IF;

{{template "streams.sql"}}
{{template "counts.sql"}}
{{template "write.sql"}}
{{template "claim.sql"}}
{{template "read.sql"}}
UPDATE @format SET version = {{.Format}};
PERFORM set_config('lock_timeout', callers_lock_timeout, true);
END $migration$;

{{- /* The tables swing between empty and huge faster than statistics follow, so plans may only walk indexes. */}}
{{- define "pinned" -}}
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_memoize = off
{{- end}}

{{- /* This lists the fields of the type @job, from the row j. The argument is the expression for args. */}}
{{- define "job" -}}
j.id, j.queue, j.kind, j.priority, j.labels, j.version, {{template "state"}}, {{template "owner"}}, j.claims, {{template "changed"}}, j.due, {{.}}, j.meta, NULL::bytea
{{- end}}

{{- /* A claim overrides these columns. */}}
{{- define "state"}}CASE WHEN j.claimer IS NULL THEN j.state ELSE 2::smallint END{{end}}
{{- define "owner"}}coalesce(j.claimer, j.owner){{end}}
{{- define "changed"}}coalesce(j.claimed, j.changed){{end}}
