-- Returns a job's position in its stream. Positions sort by highest priority, then earliest change, then ID.
CREATE FUNCTION @place(priority int, changed bigint, id uuid) RETURNS bytea
LANGUAGE sql IMMUTABLE
RETURN int4send(priority # 2147483647) || int8send(changed) || uuid_send(id);

-- Priority orders only jobs that are enqueued.
CREATE FUNCTION @rank(state smallint, priority int) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN CASE state WHEN 1 THEN priority ELSE 0 END;

-- State 1 is enqueued and 2 is running. Times are microseconds since 1970.
CREATE TABLE @jobs (
	id       uuid PRIMARY KEY WITH (fillfactor = 30), -- This leaves room for an ended job's second entry.
	lane     bigint NOT NULL, -- This is a hash of queue and kind, and lane + state names a stream.
	version  bigint NOT NULL,
	changed  bigint NOT NULL,
	due      bigint NOT NULL,
	priority int NOT NULL,
	claims   int NOT NULL,
	state    smallint NOT NULL,
	owner    uuid NOT NULL,
	-- A claim sets these two, which stand in for owner and changed and mean state 2.
	-- It changes no indexed column, so it writes no index. Any later write clears them.
	claimer  uuid,
	claimed  bigint,
	queue    text COLLATE "C" NOT NULL,
	kind     text COLLATE "C" NOT NULL,
	labels   text COLLATE "C", -- Each label is on a line of its own.
	meta     bytea NOT NULL,
	args     bytea NOT NULL
) WITH (fillfactor = 45, -- A job's next version then fits on its page.
	{{template "vacuum" 20000}});
-- Most rows are in just one of these.
CREATE INDEX errand_jobs_stream ON @jobs ((lane + state), @place(@rank(state, priority), changed, id)) WHERE state <> 2;
CREATE INDEX errand_jobs_running ON @jobs (owner) WHERE state = 2;
CREATE INDEX errand_jobs_prioritized ON @jobs (lane, @place(0, changed, id)) WHERE priority <> 0 AND state = 1;
CREATE INDEX errand_jobs_due ON @jobs (due, id) WHERE due <> 0;

CREATE TABLE @labels (
	label text COLLATE "C",
	id    uuid,
	PRIMARY KEY (label, id)
) WITH ({{template "vacuum" 20000}});

CREATE TABLE @records (
	key     bytea PRIMARY KEY,
	version bigint NOT NULL,
	due     bigint NOT NULL,
	value   bytea NOT NULL
) WITH ({{template "vacuum" 5000}});
CREATE INDEX errand_records_due ON @records (due) WHERE due > 0;
CREATE SEQUENCE @record_versions;

-- The default compression is several times slower than writing. Some builds lack lz4.
BEGIN
	ALTER TABLE @jobs ALTER args SET COMPRESSION lz4, ALTER meta SET COMPRESSION lz4;
	ALTER TABLE @records ALTER value SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
END;

-- Format 2 replaces most of these columns.
CREATE TABLE @counts (
	writer bigint NOT NULL DEFAULT pg_current_xact_id()::text::bigint,
	stream bigint NOT NULL,
	n      bigint NOT NULL,
	queue  text COLLATE "C",
	kind   text COLLATE "C",
	head   bytea,
	claimer uuid,
	lows    bytea[],
	highs   bytea[]
) WITH ({{template "vacuum" 1000}});
CREATE INDEX errand_counts_writer ON @counts (writer);

-- A row with a note is not a job, and has no other field.
CREATE TYPE @job AS (
	id uuid, queue text, kind text, priority int, labels text, version bigint, state smallint,
	owner uuid, claims int, changed bigint, due bigint, args bytea, meta bytea, note bytea
);

CREATE FUNCTION @note(note bytea) RETURNS @job
LANGUAGE sql IMMUTABLE
RETURN ROW(NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, note)::@job;

{{- /* Vacuum comes early and works fast. It does not truncate, which locks the whole table. */}}
{{- define "vacuum" -}}
autovacuum_vacuum_threshold = {{.}}, autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_limit = 2000,
	vacuum_index_cleanup = on, vacuum_truncate = off
{{- end}}
