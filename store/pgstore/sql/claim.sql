{{- /*
How jobs are claimed

The index errand_jobs_queue has the enqueued jobs of each queue in the order of
claims, whatever their kind. A claim walks it from a position, locks the jobs of
the wanted lanes, skips those that others hold, and updates what it has locked.
It cannot start at the beginning, where the entries of finished jobs stay until
a vacuum, which an old snapshot puts off. So each process keeps a bookmark for
each queue (bookmarks.go): some lanes, a position, and the transactions that one
snapshot did not see.

These invariants hold.

1. A write that enqueues jobs adds a row to errand_counts in the same transaction.
   The row names that transaction, and has a head for each lane: a position at or
   before those jobs. A fold replaces such rows by one of its own, so whoever did
   not see the write does not see the fold either.
2. Each waiting job of a bookmark's lanes lies at or after its position, or was
   enqueued by a transaction that it did not see. So a claim that starts at the
   lowest of that position and those transactions' heads misses no job, however
   late it was committed. Without a bookmark, every transaction counts as unseen.
3. The next bookmark has the snapshot in which those heads were read, and the
   position of the first wanted job that was still waiting afterwards. That job
   may be locked, since its holder may roll back. The bookmark is kept only if the
   claim commits. Each is true on its own, so any may be dropped or replaced.
4. A claim looks at a bounded stretch of the queue at a time. Where that has no
   wanted job, it finds the next one in errand_jobs_stream, with a lookup for each
   lane. So it jumps over a backlog of other kinds, and only then pays for each lane.
5. A claim changes no indexed column, so it writes no index entry, and a claimed job
   stays where it was. It adds one row to errand_counts, which says how many jobs
   it took from each lane, and within which spans of the index they lie.
*/ -}}
-- Claims jobs for several wants. The lanes of want i are sorted, and end at lane_ends[i].
-- Notes come before the jobs: the snapshot, and a position for each want. An empty
-- position, here and in the arguments, says that no job is known to wait.
CREATE OR REPLACE FUNCTION @claim(
	queue_names text[], limits int[], positions bytea[], all_lanes bigint[], lane_ends int[],
	first_writer bigint, other_writers bigint[], claimed_by uuid, claimed_at bigint
) RETURNS SETOF @job
LANGUAGE plpgsql {{template "pinned"}} AS $$
DECLARE
	snapshot pg_snapshot;
	me xid := pg_current_xact_id_if_assigned()::xid;
	in_progress xid[];
	newest_age int;
	unseen_lanes bigint[];
	unseen_heads bytea[];

	queue_name text;
	lanes bigint[];
	missing int;
	reach int;
	low bytea;
	next_job bytea;
	first_job bytea;
	taken_before tid[];
	tids tid[];
	places bytea[];

	picked tid[] := '{}';
	picked_queues text[];
	picked_lows bytea[];
	picked_highs bytea[];
BEGIN
	SELECT pg_current_snapshot(), array_agg(e.stream - 1), array_agg(e.head) INTO snapshot, unseen_lanes, unseen_heads
	FROM (
		SELECT unnest(c.streams) AS stream, unnest(c.heads) AS head
		FROM @counts_since(first_writer, other_writers) c WHERE c.enqueued AND c.heads IS NOT NULL
	) e
	WHERE e.stream & 31 = 1 AND e.head <> '';
	RETURN NEXT @note(textsend(snapshot::text));
	in_progress := string_to_array(split_part(snapshot::text, ':', 3), ',')::xid8[]::xid[];
	newest_age := age(pg_snapshot_xmax(snapshot)::xid);

	FOR i IN 1..cardinality(queue_names) LOOP
		queue_name := queue_names[i];
		lanes := all_lanes[coalesce(lane_ends[i - 1], 0) + 1:lane_ends[i]];
		missing := limits[i];
		reach := 2 * missing + 200 + 10 * cardinality(lanes); -- A lookup costs as much as passing about ten jobs.
		taken_before := CASE WHEN queue_name = ANY (queue_names[:i - 1]) THEN picked ELSE '{}' END;
		first_job := NULL;
		low := nullif(positions[i], '');
		IF unseen_lanes IS NOT NULL THEN
			low := least(low, (SELECT head FROM unnest(unseen_lanes, unseen_heads) u(lane, head) WHERE {{template "wanted"}} ORDER BY 1 LIMIT 1));
		END IF;

		WHILE low IS NOT NULL AND missing > 0 LOOP
			SELECT place INTO next_job
			FROM (SELECT lane, {{template "place"}} AS place {{template "waiting from" "low"}} ORDER BY 2 LIMIT reach) stretch
			WHERE {{template "wanted"}} LIMIT 1;
			IF NOT FOUND THEN
				SELECT e.place INTO next_job FROM unnest(lanes) lane, @stretch(lane + 1, low, '\xffffffffff', false, 1) e ORDER BY 1 LIMIT 1;
				EXIT WHEN NOT FOUND;
			END IF;
			first_job := coalesce(first_job, next_job);

			-- The job just beyond reach is not locked. If the walk gets to it, the next stretch starts there.
			SELECT array_agg(tid) FILTER (WHERE nth <= reach), array_agg(place), (array_agg(place) FILTER (WHERE nth > reach))[1]
			INTO tids, places, low
			FROM (
				SELECT * FROM (
					SELECT ctid AS tid, version, lane, {{template "place"}} AS place,
						row_number() OVER (ORDER BY {{template "place"}} ROWS UNBOUNDED PRECEDING) AS nth
					{{template "waiting from" "next_job"}} AND {{template "untouched"}} ORDER BY 4 LIMIT reach + 1
				) stretch
				WHERE CASE WHEN nth > reach THEN true WHEN {{template "wanted"}} AND tid <> ALL (taken_before) THEN EXISTS (
					SELECT FROM @jobs WHERE ctid = stretch.tid AND version = stretch.version AND {{template "untouched"}} FOR UPDATE SKIP LOCKED
				) END
				LIMIT missing
			) locked;
			CONTINUE WHEN tids IS NULL;
			missing := missing - cardinality(tids);
			picked := picked || tids;
			picked_queues := picked_queues || queue_name;
			picked_lows := picked_lows || places[1];
			picked_highs := picked_highs || places[cardinality(tids)];
		END LOOP;
		RETURN NEXT @note(coalesce(first_job, ''));
	END LOOP;
	IF picked = '{}' THEN
		RETURN;
	END IF;

	{{template "durably"}}
	RETURN QUERY WITH claimed_jobs AS (
		UPDATE @jobs j SET claimer = claimed_by, claimed = claimed_at, claims = claims + 1, version = version + 1
		FROM (SELECT unnest(picked) AS tid) p WHERE j.ctid = p.tid
		RETURNING j.*
	), counted AS (
		INSERT INTO @counts (enqueued, streams, ns, queues, kinds, claimer, span_queues, lows, highs)
		SELECT true, array_agg(lane + 1), array_agg(-n), array_agg(queue), array_agg(kind), claimed_by, picked_queues, picked_lows, picked_highs
		FROM (SELECT lane, count(*) AS n, min(queue) AS queue, min(kind) AS kind FROM claimed_jobs GROUP BY lane) l
	)
	SELECT {{template "job" "j.args"}} FROM claimed_jobs j;
END $$;

{{- /* The argument is the position to start at. */}}
{{- define "waiting from" -}}
FROM @jobs WHERE {{template "in queue index"}} AND claimer IS NULL AND queue = queue_name AND {{template "place"}} >= {{.}}
{{- end}}

{{- /* The sum keeps the planner from using this index for other queries of enqueued jobs. */}}
{{- define "in queue index"}}state + 0 = 1{{end}}

{{- /* This is a binary search. */}}
{{- define "wanted"}}lane = lanes[width_bucket(lane, lanes)]{{end}}

{{- /*
Passes over a row that another transaction, unseen by the snapshot, has touched.
SKIP LOCKED alone would follow a claim that has just committed and lock the
running job, whose owner's put would then be refused. This only saves work, and
so need not catch every such row.
*/}}
{{- define "untouched" -}}
(xmax = 0 OR xmax = me OR NOT (age(xmax) BETWEEN -64 AND newest_age OR xmax = ANY (in_progress)))
{{- end}}
