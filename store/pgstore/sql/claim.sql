-- Claims up to n jobs from the enqueued streams of some kinds. Each is searched
-- from the head that the caller knows, or from a lower one in the counts that the
-- caller has not seen. Two notes come first: a snapshot, and in that snapshot,
-- each stream that may have jobs with its head. Only the streams with the lowest
-- heads are searched; the others keep theirs, which bound the jobs that may be taken.
CREATE OR REPLACE FUNCTION @claim(
	queue_name text, kinds text[], streams bigint[], heads bytea[], first_writer bigint, other_writers bigint[],
	wanted int, claimed_by uuid, claimed_at bigint
) RETURNS SETOF @job
LANGUAGE plpgsql {{template "pinned"}} AS $$
DECLARE
	snapshot pg_snapshot;
	me xid;
	in_progress xid[];
	newest_age int;
	bookmarks bytea;
	stocked bigint[];
	picked tid[];
	sources bigint[];
	reach int := 2 * wanted;
	candidates int;
BEGIN
	SELECT pg_current_snapshot(), string_agg(int8send(stream) || place, ''), array_agg(stream), array_agg(place)
	INTO snapshot, bookmarks, stocked, heads
	FROM (
		SELECT s.stream, CASE WHEN row_number() OVER (ORDER BY s.head) > 2 * reach THEN s.head ELSE (
			SELECT {{template "place"}} FROM @jobs
			WHERE state <> 2 AND claimer IS NULL AND lane + state = s.stream AND {{template "place"}} >= s.head ORDER BY 1 LIMIT 1
		) END AS place FROM (
			SELECT DISTINCT ON (stream) stream, head FROM (
				SELECT unnest(streams) AS stream, nullif(unnest(heads), '') AS head
				UNION ALL SELECT stream, head FROM @counts_since(first_writer, other_writers)
				WHERE stream & 31 = 1 AND head IS NOT NULL AND stream = ANY (streams)
			) known
			WHERE head IS NOT NULL ORDER BY stream, head
		) s
		ORDER BY place
	) firsts WHERE place IS NOT NULL;
	RETURN NEXT @note(textsend(snapshot::text));
	RETURN NEXT @note(coalesce(bookmarks, ''));

	IF stocked IS NULL THEN
		RETURN;
	END IF;

	me := pg_current_xact_id()::xid;
	in_progress := string_to_array(split_part(snapshot::text, ':', 3), ',')::xid8[]::xid[];
	newest_age := age(pg_snapshot_xmax(snapshot)::xid);
	IF cardinality(stocked) = 1 THEN
		picked := ARRAY(
			SELECT ctid FROM @jobs
			WHERE state <> 2 AND claimer IS NULL AND lane + state = stocked[1] AND {{template "place"}} >= heads[1] AND {{template "untouched"}}
			ORDER BY {{template "place"}} LIMIT wanted FOR UPDATE SKIP LOCKED
		);
		IF picked = '{}' THEN
			RETURN;
		END IF;
		INSERT INTO @counts (stream, n, queue, kind, claimer, lows, highs) VALUES
			(stocked[1], -cardinality(picked), NULL, NULL, NULL, NULL, NULL),
			(stocked[1] + 1, cardinality(picked), queue_name, kinds[array_position(streams, stocked[1])],
				claimed_by, heads[1:1], {{template "last picked"}});
	ELSE
		LOOP -- until the search reaches past the jobs that others hold
			WITH next AS MATERIALIZED (SELECT * FROM @merge(stocked[:reach], heads[:reach], '', coalesce(heads[reach + 1], '\xffffffffff'), false, reach))
			SELECT array_agg(tid), array_agg(stream), (SELECT count(*) FROM next) INTO picked, sources, candidates FROM (
				SELECT next.tid, next.stream FROM next,
					LATERAL (
						SELECT FROM @jobs WHERE ctid = next.tid AND version = next.version AND {{template "untouched"}} FOR UPDATE SKIP LOCKED
					) held
				LIMIT wanted
			) taken;
			EXIT WHEN cardinality(picked) = wanted OR candidates < reach AND cardinality(stocked) <= reach;
			reach := 4 * reach;
		END LOOP;
		INSERT INTO @counts (stream, n, queue, kind, claimer, lows, highs)
		SELECT source + side.step, side.sign * s.n, queue_name, kinds[array_position(streams, source)],
			CASE side.step WHEN 1 THEN claimed_by END, ARRAY[heads[array_position(stocked, source)]], {{template "last picked"}}
		FROM (SELECT source, count(*) AS n FROM unnest(sources) source GROUP BY source) s, (VALUES (0, -1), (1, 1)) side(step, sign);
	END IF;

	{{template "durably"}}
	RETURN QUERY UPDATE @jobs j SET claimer = claimed_by, claimed = claimed_at, claims = claims + 1, version = version + 1
	FROM (SELECT unnest(picked) AS tid) p WHERE j.ctid = p.tid
	RETURNING {{template "job" "j.args"}};
END $$;

{{- define "last picked" -}}
ARRAY(SELECT {{template "place"}} FROM @jobs WHERE ctid = picked[cardinality(picked)])
{{- end}}

{{- /*
Passes over a row that another transaction, unseen by the snapshot, has touched.
SKIP LOCKED alone would follow a claim that has just committed and lock the
running job, whose owner's put would then be refused. This only saves work, and
so need not catch every such row.
*/}}
{{- define "untouched" -}}
(xmax = 0 OR xmax = me OR NOT (xmax = ANY (in_progress) OR age(xmax) BETWEEN -64 AND newest_age))
{{- end}}
