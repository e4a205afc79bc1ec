CREATE OR REPLACE FUNCTION @jobs_by_id(ids uuid[], with_args boolean) RETURNS SETOF @job
{{template "reader"}}
	RETURN QUERY SELECT {{template "listed"}} FROM @jobs j WHERE id = ANY (ids);
END $$;

CREATE OR REPLACE FUNCTION @jobs_by_due(low bigint, low_id uuid, high bigint, n int, with_args boolean) RETURNS SETOF @job
{{template "reader"}}
	RETURN QUERY SELECT {{template "listed"}} FROM @jobs j
	WHERE due <> 0 AND (due, id) >= (low, low_id) AND due <= high ORDER BY due, id LIMIT n;
END $$;

CREATE OR REPLACE FUNCTION @jobs_by_stream(streams bigint[], lows bytea[], low bytea, high bytea, backwards boolean, n int, with_args boolean)
RETURNS SETOF @job
{{template "reader"}}
	SELECT array_agg(e.stream), array_agg(e.start) INTO streams, lows FROM (
		SELECT s.stream, s.start
		FROM unnest(streams, lows) s(stream, start), @stretch(s.stream, greatest(s.start, low), high, backwards, 1) e
		ORDER BY {{template "direction"}} LIMIT n
	) e;
	RETURN QUERY SELECT {{template "listed"}} FROM @merge(streams, lows, low, high, backwards, n) e JOIN @jobs j ON j.ctid = e.tid;
END $$;

CREATE OR REPLACE FUNCTION @first_jobs(streams bigint[], lows bytea[], low bytea, high bytea) RETURNS SETOF @job
{{template "reader"}}
	RETURN QUERY SELECT {{template "job" "NULL::bytea"}}
	FROM unnest(streams, lows) s(stream, start), @stretch(s.stream, greatest(s.start, low), high, false, 1) e JOIN @jobs j ON j.ctid = e.tid;
END $$;

-- Running jobs are as few as the workers, so they are sorted when asked for.
CREATE OR REPLACE FUNCTION @running_jobs(
	low_owner uuid, high_owner uuid, queues text[], kinds text[], low bytea, high bytea, backwards boolean, n int, with_args boolean,
	first_writer bigint, other_writers bigint[]
) RETURNS SETOF @job
{{template "reader"}}
	RETURN QUERY SELECT {{template "listed"}} FROM (
		SELECT * FROM @jobs WHERE state = 2 AND owner BETWEEN low_owner AND high_owner
		UNION ALL {{template "claimed jobs" "@counts_since(first_writer, other_writers)"}}
	) j, LATERAL (SELECT @place(0, {{template "changed"}}, j.id) AS place) e
	WHERE {{template "owner"}} BETWEEN low_owner AND high_owner
		AND {{template "in lanes"}} AND e.place BETWEEN low AND high
	ORDER BY {{template "direction"}} LIMIT n;
END $$;

-- Looks at no more than reach jobs with a label. If that gives too few, a note
-- holds the ID at which it stopped.
CREATE OR REPLACE FUNCTION @jobs_by_label({{template "label query"}}, reach int) RETURNS SETOF @job
LANGUAGE plpgsql STABLE {{template "pinned"}} AS $$
DECLARE
	got int;
BEGIN
	RETURN QUERY SELECT {{template "listed"}}
	FROM ({{template "labelled"}}) l, LATERAL (SELECT * FROM @jobs WHERE id = l.id OFFSET 0) j
	WHERE {{template "label filter"}} LIMIT n;
	GET DIAGNOSTICS got = ROW_COUNT;
	IF got < n THEN
		RETURN QUERY SELECT (@note(uuid_send(l.id))).* FROM ({{template "labelled"}}) l OFFSET reach - 1;
	END IF;
END $$;

-- Finds the same jobs by reading the given streams, which is quicker if they hold few.
CREATE OR REPLACE FUNCTION @jobs_by_label_among({{template "label query"}}, streams bigint[], lows bytea[]) RETURNS SETOF @job
{{template "reader"}}
	RETURN QUERY SELECT {{template "listed"}} FROM (
		SELECT j.* FROM unnest(streams, lows) s(stream, low), @stretch(s.stream, s.low, '\xffffffffff', false, NULL) e,
			LATERAL (SELECT * FROM @jobs WHERE ctid = e.tid OFFSET 0) j
		UNION ALL SELECT * FROM @jobs WHERE state = 2 AND (states = '{}' OR 2 = ANY (states))
		UNION ALL {{template "claimed jobs" "@counts"}} AND (states = '{}' OR 2 = ANY (states))
		OFFSET 0
	) j
	WHERE wanted = ANY (string_to_array(j.labels, E'\n')) AND j.id BETWEEN low_id AND high_id AND {{template "label filter"}}
	ORDER BY CASE WHEN backwards THEN j.id END DESC, j.id LIMIT n;
END $$;

CREATE OR REPLACE FUNCTION @records_by_key(keys bytea[]) RETURNS SETOF @records
{{template "reader"}}
	RETURN QUERY SELECT * FROM @records WHERE key = ANY (keys);
END $$;

CREATE OR REPLACE FUNCTION @records_by_range(low bytea, high bytea, n int) RETURNS SETOF @records
{{template "reader"}}
	RETURN QUERY SELECT * FROM @records WHERE key >= low AND key < high ORDER BY key LIMIT n;
END $$;

CREATE OR REPLACE FUNCTION @records_by_due(high bigint, n int) RETURNS SETOF @records
{{template "reader"}}
	RETURN QUERY SELECT * FROM @records WHERE due > 0 AND due <= high ORDER BY due LIMIT n;
END $$;

{{- define "reader" -}}
LANGUAGE plpgsql STABLE {{template "pinned"}} AS $$
BEGIN
{{- end}}

{{- define "listed"}}{{template "job" "CASE WHEN with_args THEN j.args END"}}{{end}}

{{- /* The argument is the rows of the counts to look at. */}}
{{- define "claimed jobs" -}}
SELECT * FROM @jobs WHERE ctid = ANY (ARRAY(
			SELECT held.tid FROM {{.}} c, @claimed(c.span_queues, c.lows, c.highs) held WHERE c.claimer BETWEEN low_owner AND high_owner
		))
{{- end}}

{{- define "in lanes" -}}
(queues = '{}' OR j.queue = ANY (queues)) AND (kinds = '{}' OR j.kind = ANY (kinds))
{{- end}}

{{- define "label query"}}
	wanted text, low_id uuid, high_id uuid, states smallint[], low_owner uuid, high_owner uuid, queues text[], kinds text[],
	earliest bigint, latest bigint, backwards boolean, n int, with_args boolean
{{- end}}

{{- define "label filter" -}}
(states = '{}' OR {{template "state"}} = ANY (states)) AND {{template "changed"}} BETWEEN earliest AND latest
		AND {{template "owner"}} BETWEEN low_owner AND high_owner AND {{template "in lanes"}}
{{- end}}

{{- define "labelled"}}
		(SELECT id FROM @labels WHERE label = wanted AND id BETWEEN low_id AND high_id AND NOT backwards ORDER BY id LIMIT reach)
		UNION ALL
		(SELECT id FROM @labels WHERE label = wanted AND id BETWEEN low_id AND high_id AND backwards ORDER BY id DESC LIMIT reach)
	{{end}}
