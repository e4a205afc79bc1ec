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
	RETURN QUERY WITH seen AS (SELECT * FROM @counts_since(first_writer, other_writers)),
	sums AS (
		SELECT {{template "sums"}} FROM seen c
		WHERE c.stream & 31 = 1 OR NOT only_enqueued GROUP BY c.stream
	)
	SELECT s.stream, s.n, s.queue, s.kind, s.head, NULL::bigint, NULL::bigint, NULL FROM sums s WHERE s.n > 0
	UNION ALL
	SELECT NULL, NULL, NULL, NULL, NULL, count(*) FILTER (WHERE c.n <> 0 OR c.claimer IS NULL) - 2 * count(DISTINCT c.stream), min(c.writer), pg_current_snapshot()::text FROM seen c;
END $$;

-- Leaves one row for each stream that has jobs, its head moved up to the first
-- of them, and one for each server that still has claimed jobs of it.
CREATE OR REPLACE FUNCTION @fold_counts(first_writer bigint, other_writers bigint[]) RETURNS void
LANGUAGE plpgsql {{template "pinned"}} AS $$
BEGIN
	IF NOT pg_try_advisory_xact_lock(hashtextextended('@counts', 0)) THEN
		RETURN;
	END IF;
	{{template "durably"}}
	WITH gone AS (
		DELETE FROM @counts WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM @counts WHERE writer >= first_writer
			UNION ALL SELECT ctid FROM @counts WHERE writer = ANY (other_writers)
		)) RETURNING *
	), still_claimed AS (
		INSERT INTO @counts (stream, n, claimer, lows, highs)
		SELECT stream, 0, claimer, array_agg(place), array_agg(place)
		FROM (SELECT DISTINCT c.stream, j.claimer, j.place FROM gone c, @claimed(c.stream, c.lows, c.highs) j WHERE c.claimer IS NOT NULL) held
		GROUP BY stream, claimer
	)
	INSERT INTO @counts (stream, n, queue, kind, head)
	SELECT s.stream, s.n, s.queue, s.kind, coalesce(first.place, s.head)
	FROM (SELECT {{template "sums"}}, min(c.n) < 0 AND c.stream & 31 <> 2 AS shrank FROM gone c GROUP BY c.stream) s
		LEFT JOIN LATERAL (SELECT place FROM @stretch(s.stream, s.head, '\xffffffffff', false, 1) WHERE s.shrank OFFSET 0) first ON true
	WHERE s.n <> 0 AND (first.place IS NOT NULL OR NOT s.shrank); -- If a count has no job, its jobs were deleted by hand.
END $$;

{{- define "sums" -}}
c.stream, sum(c.n)::bigint AS n, min(c.queue) AS queue, min(c.kind) AS kind, (array_agg(c.head ORDER BY c.head))[1] AS head
{{- end}}

{{- /* These parameters hold what a write adds to the counts, with an array for each column. */}}
{{- define "deltas" -}}
delta_streams bigint[], delta_ns bigint[], delta_queues text[], delta_kinds text[], delta_heads bytea[]
{{- end}}

{{- define "add deltas" -}}
INSERT INTO @counts (stream, n, queue, kind, head)
	SELECT unnest(delta_streams), unnest(delta_ns), unnest(delta_queues), unnest(delta_kinds), nullif(unnest(delta_heads), '')
{{- end}}

{{- define "durably" -}}
IF current_setting('synchronous_commit') = 'off' THEN
		SET LOCAL synchronous_commit = on;
	END IF;
{{- end}}
