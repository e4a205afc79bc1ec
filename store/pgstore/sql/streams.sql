-- Returns the first n jobs of a stream between two positions. A lane with no state
-- added stands for its enqueued jobs that have a priority, ordered as if they had none.
CREATE OR REPLACE FUNCTION @stretch(stream bigint, low bytea, high bytea, backwards boolean, n int)
RETURNS TABLE (tid tid, version bigint, place bytea)
LANGUAGE sql STABLE AS $$
	({{template "by rank"}} AND NOT backwards ORDER BY 3 LIMIT n)
	UNION ALL ({{template "by rank"}} AND backwards ORDER BY 3 DESC LIMIT n)
	UNION ALL ({{template "by time"}} AND NOT backwards ORDER BY 3 LIMIT n)
	UNION ALL ({{template "by time"}} AND backwards ORDER BY 3 DESC LIMIT n)
$$;

-- Returns the claimed jobs within the spans that a row of the counts names.
CREATE OR REPLACE FUNCTION @claimed(queues text[], lows bytea[], highs bytea[]) RETURNS TABLE (tid tid, claimer uuid, queue text, place bytea)
LANGUAGE sql STABLE AS $$
	SELECT j.* FROM unnest(queues, lows, highs) span(queue, low, high), LATERAL (
		SELECT ctid, claimer, queue, {{template "place"}} FROM @jobs
		WHERE {{template "in queue index"}} AND claimer IS NOT NULL AND queue = span.queue AND {{template "place"}} BETWEEN span.low AND span.high
		OFFSET 0
	) j
$$;

-- Returns the first n jobs of several streams, which come in the order of their first jobs.
-- A sample bounds the position of the nth, so that few more than n are read however
-- the streams interleave.
CREATE OR REPLACE FUNCTION @merge(streams bigint[], lows bytea[], low bytea, high bytea, backwards boolean, n int)
RETURNS TABLE (tid tid, version bigint, stream bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
	bound bytea;
BEGIN
	IF cardinality(streams) > 1 THEN
		SELECT e.place INTO bound
		FROM unnest(streams, lows) WITH ORDINALITY s(stream, start, nth),
			@stretch(s.stream, greatest(s.start, low), high, backwards, CASE s.nth WHEN 1 THEN n ELSE n / cardinality(streams) + 1 END) e
		ORDER BY {{template "direction"}} OFFSET n - 1 LIMIT 1;
		IF backwards THEN
			low := greatest(low, bound);
		ELSE
			high := least(high, bound);
		END IF;
	END IF;
	RETURN QUERY SELECT e.tid, e.version, s.stream
	FROM unnest(streams, lows) s(stream, start), @stretch(s.stream, greatest(s.start, low), high, backwards, n) e
	ORDER BY {{template "direction"}} LIMIT n;
END $$;

{{- define "place"}}@place(@rank(state, priority), changed, id){{end}}

{{- define "by rank" -}}
SELECT ctid, version, {{template "place"}} FROM @jobs
		WHERE state <> 2 AND claimer IS NULL AND lane + state = stream AND {{template "place"}} BETWEEN low AND high AND stream & 31 <> 0
{{- end}}

{{- define "by time" -}}
SELECT ctid, version, @place(0, changed, id) FROM @jobs
		WHERE priority <> 0 AND state = 1 AND claimer IS NULL AND lane = stream AND @place(0, changed, id) BETWEEN low AND high AND stream & 31 = 0
{{- end}}

{{- define "direction"}}CASE WHEN backwards THEN e.place END DESC, e.place{{end}}
