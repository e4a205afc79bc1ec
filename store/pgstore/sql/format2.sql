-- A server of format 1 writes only through these functions. Their successors have
-- other names or parameters, so from here on its writes fail and change nothing.
FOR outdated IN
	SELECT oid FROM pg_proc WHERE pronamespace = '"{{.Schema}}"'::regnamespace
		AND proname IN ('errand_insert_job', 'errand_insert_jobs', 'errand_put_jobs', 'errand_commit', 'errand_claim', 'errand_claimed')
LOOP
	EXECUTE format('DROP FUNCTION %s', outdated);
END LOOP;

-- Once a table is in a publication, updates and deletes need a way to name
-- its rows. These two have no primary key.
ALTER TABLE @counts REPLICA IDENTITY FULL;
ALTER TABLE @format REPLICA IDENTITY FULL;
UPDATE @format SET oldest_reader = 2;

CREATE INDEX errand_jobs_queue ON @jobs (queue, {{template "place"}}) WHERE {{template "in queue index"}};

-- Each write adds a row, so writers share none. The table is altered rather than
-- replaced, so that it keeps its grants.
DELETE FROM @counts;
ALTER TABLE @counts DROP stream, DROP n, DROP queue, DROP kind, DROP head,
	ADD enqueued boolean NOT NULL, -- It says whether any of the streams is an enqueued one.
	-- These have an element for each stream that the write changed. Over all rows, the sum
	-- of a stream's ns is the number of its jobs, and none lies before its lowest head.
	ADD streams bigint[], ADD ns int[], ADD queues text[] COLLATE "C", ADD kinds text[] COLLATE "C", ADD heads bytea[],
	-- The jobs of a row's claimer lie in these queues, between its lows and highs.
	ADD span_queues text[] COLLATE "C",
	SET (toast_tuple_target = 8160);
-- The rows live for a moment, so compressing them would be a waste.
ALTER TABLE @counts ALTER streams SET STORAGE EXTERNAL, ALTER ns SET STORAGE EXTERNAL, ALTER queues SET STORAGE EXTERNAL,
	ALTER kinds SET STORAGE EXTERNAL, ALTER heads SET STORAGE EXTERNAL, ALTER span_queues SET STORAGE EXTERNAL,
	ALTER lows SET STORAGE EXTERNAL, ALTER highs SET STORAGE EXTERNAL;

WITH held AS (
	SELECT claimer, queue, {{template "place"}} AS place FROM @jobs WHERE claimer IS NOT NULL
), still_claimed AS (
	{{template "add spans"}}
), sums AS (
	SELECT lane + {{template "state"}} AS stream, count(*) AS n, min(queue) AS queue, min(kind) AS kind,
		(min(ARRAY[{{template "place"}}]))[1] AS head
	FROM @jobs j GROUP BY 1
)
{{template "add sums"}};
