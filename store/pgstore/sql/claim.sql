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
3. The next bookmark has a snapshot from before those heads were read, and the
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
-- Claims jobs from several queues, each named once. The lanes of all are sorted together,
-- and lane_queues numbers the queue of each. Notes come before the jobs: the snapshot, and
-- a position for each queue. An empty position says that no job is known to wait.
CREATE OR REPLACE FUNCTION @claim(
	queue_names text[], missing int[], positions bytea[], lanes bigint[], lane_queues int[],
	first_writer bigint, other_writers bigint[], claimed_by uuid, claimed_at bigint
) RETURNS SETOF @job
LANGUAGE plpgsql {{template "pinned"}} AS $$
DECLARE
	snapshot pg_snapshot;
	me xid := pg_current_xact_id_if_assigned()::xid;
	in_progress xid[];
	newest_age int;
	unseen record;
	walk record;
	first_jobs bytea[];
	picked tid[] := '{}';
	picked_queues text[];
	picked_lows bytea[];
	picked_highs bytea[];
	-- A lookup in a lane costs as much as passing about ten jobs.
	slack int := 200 + 10 * cardinality(lanes);
BEGIN
	snapshot := pg_current_snapshot();
	RETURN NEXT @note(textsend(snapshot::text));
	in_progress := string_to_array(split_part(snapshot::text, ':', 3), ',')::xid8[]::xid[];
	newest_age := age(pg_snapshot_xmax(snapshot)::xid);
	FOR unseen IN
		SELECT DISTINCT ON (1) lane_queues[width_bucket(lane, lanes)] AS i, head FROM (
			SELECT unnest(c.streams) - 1 AS lane, unnest(c.heads) AS head
			FROM @counts_since(first_writer, other_writers) c WHERE c.enqueued AND c.heads IS NOT NULL
		) e WHERE head <> '' AND {{template "wanted"}} ORDER BY 1, 2
	LOOP
		positions[unseen.i] := least(nullif(positions[unseen.i], ''), unseen.head);
	END LOOP;

	-- Each round walks one stretch of every queue that may have more. One is usually enough.
	WHILE '' <> ANY (positions) LOOP
		FOR walk IN
			SELECT w.i, w.low, first.place AS first_job, taken.*
			FROM (
				SELECT i, queue_names[i] AS queue_name, positions[i] AS low, missing[i] AS n, 2 * missing[i] + slack AS reach
				FROM generate_subscripts(positions, 1) i WHERE positions[i] <> '' OFFSET 0
			) w LEFT JOIN LATERAL (
				SELECT place FROM (SELECT lane, {{template "place"}} AS place {{template "waiting from" "w.low"}} ORDER BY 2 LIMIT w.reach) stretch
				WHERE {{template "wanted"}} LIMIT 1
			) first ON true, LATERAL (
				-- The job just beyond reach is not locked. If the walk gets to it, the next stretch starts there.
				SELECT array_agg(tid) FILTER (WHERE nth <= w.reach) AS tids, array_agg(place) AS places FROM (
					SELECT * FROM (
						SELECT ctid AS tid, version, lane, {{template "place"}} AS place,
							row_number() OVER (ORDER BY {{template "place"}} ROWS UNBOUNDED PRECEDING) AS nth
						{{template "waiting from" "first.place"}} AND {{template "untouched"}} ORDER BY 4 LIMIT w.reach + 1
					) stretch
					WHERE CASE WHEN nth > w.reach THEN true WHEN {{template "wanted"}} THEN EXISTS (
						SELECT FROM @jobs WHERE ctid = stretch.tid AND version = stretch.version FOR UPDATE SKIP LOCKED
					) END
					LIMIT w.n
				) locked
			) taken
		LOOP
			IF walk.first_job IS NULL THEN
				positions[walk.i] := coalesce((
					SELECT e.place FROM unnest(lanes, lane_queues) l(lane, i), @stretch(l.lane + 1, walk.low, '\xffffffffff', false, 1) e
					WHERE l.i = walk.i ORDER BY 1 LIMIT 1
				), '');
				CONTINUE;
			END IF;
			first_jobs[walk.i] := coalesce(first_jobs[walk.i], walk.first_job);
			positions[walk.i] := coalesce(walk.places[coalesce(cardinality(walk.tids), 0) + 1], '');
			CONTINUE WHEN walk.tids IS NULL;
			missing[walk.i] := missing[walk.i] - cardinality(walk.tids);
			picked := picked || walk.tids;
			picked_queues := picked_queues || queue_names[walk.i];
			picked_lows := picked_lows || walk.places[1];
			picked_highs := picked_highs || walk.places[cardinality(walk.tids)];
		END LOOP;
	END LOOP;
	FOR i IN 1..cardinality(queue_names) LOOP
		RETURN NEXT @note(coalesce(first_jobs[i], ''));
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
		SELECT true, array_agg(lane + 1), array_agg(-n::int), array_agg(queue), array_agg(kind), claimed_by, picked_queues, picked_lows, picked_highs
		FROM (SELECT lane, count(*) AS n, queue, kind FROM claimed_jobs GROUP BY lane, queue, kind) l
	)
	SELECT {{template "job" "j.args"}} FROM claimed_jobs j;
END $$;

{{- /* The argument is the position to start at. */}}
{{- define "waiting from" -}}
FROM @jobs WHERE {{template "in queue index"}} AND claimer IS NULL AND queue = w.queue_name AND {{template "place"}} >= {{.}}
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
