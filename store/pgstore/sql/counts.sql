-- Returns the counts written from one transaction on, or by some earlier ones. Naming
-- them spares a reader the dead rows that an old snapshot keeps.
CREATE OR REPLACE FUNCTION @counts_since(first_writer bigint, other_writers bigint[]) RETURNS SETOF @counts
LANGUAGE sql STABLE AS $$
	SELECT * FROM @counts WHERE writer >= first_writer
	UNION ALL SELECT * FROM @counts WHERE writer = ANY (other_writers)
$$;

-- Returns the sum of each stream's rows. A last row, with no stream, describes the read.
CREATE OR REPLACE FUNCTION @read_counts(first_writer bigint, other_writers bigint[], only_enqueued boolean)
RETURNS TABLE (stream bigint, n bigint, queue text, kind text, head bytea, spare_rows bigint, oldest_writer bigint, snapshot text)
LANGUAGE plpgsql STABLE {{template "pinned"}} AS $$
BEGIN
	RETURN QUERY WITH seen AS NOT MATERIALIZED (SELECT * FROM @counts_since(first_writer, other_writers)),
	sums AS ({{template "sums"}})
	SELECT s.stream, s.n, s.queue, s.kind, s.head, NULL::bigint, NULL::bigint, NULL FROM sums s WHERE s.n > 0
	UNION ALL
	-- A fold looks up each stream and each running job, so with more of those it is put off for longer.
	SELECT NULL, NULL, NULL, NULL, NULL,
		count(c.streams) - ((SELECT count(*) FROM sums) + coalesce(sum(cardinality(c.lows)) FILTER (WHERE c.streams IS NULL), 0)) / 8,
		min(c.writer), pg_current_snapshot()::text
	FROM seen c;
END $$;

-- Replaces the rows by their sums, with each head moved up to the stream's first
-- job, and by a row for each server that still has claimed jobs.
CREATE OR REPLACE FUNCTION @fold_counts(first_writer bigint, other_writers bigint[]) RETURNS void
LANGUAGE plpgsql {{template "pinned"}} AS $$
DECLARE
	only_enqueued CONSTANT boolean := false;
BEGIN
	IF NOT pg_try_advisory_xact_lock(hashtextextended('@counts', 0)) THEN
		RETURN;
	END IF;
	{{template "durably"}}
	WITH seen AS (
		DELETE FROM @counts WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM @counts WHERE writer >= first_writer
			UNION ALL SELECT ctid FROM @counts WHERE writer = ANY (other_writers)
		)) RETURNING *
	), held AS (
		SELECT DISTINCT j.claimer, j.queue, j.place FROM seen c, @claimed(c.span_queues, c.lows, c.highs) j
	), still_claimed AS (
		{{template "add spans"}}
	), sums AS (
		SELECT s.stream, s.n, s.queue, s.kind, coalesce(first.place, s.head) AS head FROM ({{template "sums"}}) s
			LEFT JOIN LATERAL (SELECT place FROM @stretch(s.stream, s.head, '\xffffffffff', false, 1) WHERE s.shrank OFFSET 0) first ON true
		WHERE s.n <> 0 AND (first.place IS NOT NULL OR NOT s.shrank) -- If a count has no job, its jobs were deleted by hand.
	)
	{{template "add sums"}};
END $$;

{{- /* This sums up the rows in seen. What a claim takes from an enqueued stream, it adds to the running one. */}}
{{- define "sums"}}
		SELECT e.stream, sum(e.n) AS n, min(e.queue) AS queue, min(e.kind) AS kind,
			(min(ARRAY[e.head]) FILTER (WHERE e.head <> ''))[1] AS head, min(e.n) < 0 AND e.stream & 31 <> 2 AS shrank
		FROM (
			SELECT unnest(c.streams), unnest(c.ns), unnest(c.queues), unnest(c.kinds), unnest(c.heads)
			FROM seen c WHERE c.claimer IS NULL AND (c.enqueued OR NOT only_enqueued)
			UNION ALL SELECT unnest(c.streams), unnest(c.ns), NULL, NULL, NULL FROM seen c WHERE c.claimer IS NOT NULL
			UNION ALL SELECT unnest(c.streams) + 1, -unnest(c.ns), unnest(c.queues), unnest(c.kinds), NULL
			FROM seen c WHERE c.claimer IS NOT NULL AND NOT only_enqueued
		) e(stream, n, queue, kind, head)
		WHERE e.stream & 31 = 1 OR NOT only_enqueued GROUP BY e.stream
{{- end}}

{{- /* The enqueued streams get a row of their own, since most readers want only those. */}}
{{- define "add sums" -}}
INSERT INTO @counts (enqueued, streams, ns, queues, kinds, heads)
	SELECT stream & 31 = 1, array_agg(stream), array_agg(n), array_agg(queue), array_agg(kind), array_agg(head) FROM sums GROUP BY 1
{{- end}}

{{- define "add spans" -}}
INSERT INTO @counts (enqueued, claimer, span_queues, lows, highs)
		SELECT false, claimer, array_agg(queue), array_agg(place), array_agg(place) FROM held GROUP BY claimer
{{- end}}

{{- /* This adds a row for the changes in sums, if there are any. It has no heads, so no job may arrive by them alone. */}}
{{- define "add changes" -}}
INSERT INTO @counts (enqueued, streams, ns) SELECT bool_or(stream & 31 = 1), array_agg(stream), array_agg(n) FROM sums HAVING count(*) > 0
{{- end}}

{{- /* These parameters hold the row that a write adds to the counts. */}}
{{- define "deltas" -}}
delta_enqueued boolean, delta_streams bigint[], delta_ns int[], delta_queues text[], delta_kinds text[], delta_heads bytea[]
{{- end}}

{{- define "add deltas" -}}
IF delta_streams <> '{}' THEN
		INSERT INTO @counts (enqueued, streams, ns, queues, kinds, heads)
		VALUES (delta_enqueued, delta_streams, delta_ns, delta_queues, delta_kinds, delta_heads);
	END IF
{{- end}}

{{- define "durably" -}}
IF current_setting('synchronous_commit') = 'off' THEN
		SET LOCAL synchronous_commit = on;
	END IF;
{{- end}}
