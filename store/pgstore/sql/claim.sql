-- Claims up to n jobs of some streams. Each is searched from the head that the
-- caller knows, or from a lower one in the counts that the caller has not seen.
-- The first note is the snapshot; the others are a stream and its head in it.
CREATE FUNCTION @claim(
	streams bigint[], heads bytea[], first_writer bigint, other_writers bigint[], n int, claimer uuid, claimed_at bigint
) RETURNS SETOF @job
LANGUAGE plpgsql {{template "pinned"}} AS $$
DECLARE
	snapshot text;
	picked tid[];
	reach int := n;
	candidates int;
	beyond bytea := '';
BEGIN
	SELECT pg_current_snapshot()::text, array_agg(s.stream), array_agg(first.place) INTO snapshot, streams, heads
	FROM (
		SELECT DISTINCT ON (stream) stream, head FROM (
			SELECT unnest(streams) AS stream, nullif(unnest(heads), '') AS head
			UNION ALL SELECT stream, head FROM @counts_since(first_writer, other_writers) WHERE stream = ANY (streams)
		) known
		WHERE head IS NOT NULL ORDER BY stream, head
	) s, LATERAL (
		SELECT {{template "place"}} AS place FROM @jobs
		WHERE state <> 2 AND lane + state = s.stream AND {{template "place"}} >= s.head ORDER BY 1 LIMIT 1
	) first;
	RETURN NEXT @note(textsend(snapshot));
	IF streams IS NULL THEN
		RETURN;
	END IF;
	FOR i IN 1..cardinality(streams) LOOP
		RETURN NEXT @note(int8send(streams[i]) || heads[i]);
	END LOOP;

	IF cardinality(streams) = 1 THEN
		picked := ARRAY(
			SELECT ctid FROM @jobs WHERE state <> 2 AND lane + state = streams[1] AND {{template "place"}} >= heads[1]
			ORDER BY {{template "place"}} LIMIT n FOR UPDATE SKIP LOCKED
		);
	ELSE
		picked := '{}';
		LOOP -- until the search reaches past the jobs that others hold
			WITH next AS MATERIALIZED (SELECT * FROM @merge(streams, heads, beyond, '\xffffffffff', false, reach))
			SELECT picked || ARRAY(
				SELECT held.ctid FROM next,
					LATERAL (SELECT ctid FROM @jobs WHERE ctid = next.tid AND version = next.version FOR UPDATE SKIP LOCKED) held
				LIMIT n - cardinality(picked)
			), (SELECT count(*) FROM next), (SELECT place || '\x00' FROM next ORDER BY place DESC LIMIT 1)
			INTO picked, candidates, beyond;
			EXIT WHEN cardinality(picked) = n OR candidates < reach;
			reach := 2 * reach;
		END LOOP;
	END IF;

	{{template "durably"}}
	RETURN QUERY WITH moved AS (
		UPDATE @jobs j SET state = 2, owner = claimer, changed = claimed_at, claims = claims + 1, version = version + 1
		FROM unnest(picked) p(tid) WHERE j.ctid = p.tid
		RETURNING j.*, 1::smallint AS was
	), counted AS (
		{{template "count moved"}}
	)
	SELECT {{template "job" "j.args"}} FROM moved j;
END $$;
