-- Jobs arrive as an array for each column. An array of one element holds for every job.

-- Stores new jobs. A taken ID raises unique_violation.
CREATE OR REPLACE FUNCTION @insert_jobs(
	ids uuid[], lanes bigint[], queues text[], kinds text[], priorities int[], label_lists text[],
	{{template "changeable"}},
	{{template "deltas"}}
) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
	{{template "durably"}}
	INSERT INTO @jobs (id, version, lane, queue, kind, priority, labels, state, owner, claims, changed, due, args, meta)
	SELECT id, 1, coalesce(lane, lanes[1]), coalesce(queue, queues[1]), coalesce(kind, kinds[1]),
		coalesce(priority, priorities[1]), nullif(coalesce(labels, label_lists[1]), ''), {{template "new values" "NULL"}}
	FROM (
		SELECT unnest(ids) AS id, unnest(lanes) AS lane, unnest(queues) AS queue, unnest(kinds) AS kind,
			unnest(priorities) AS priority, unnest(label_lists) AS labels, {{template "unnest changeable"}}
	) u;
	IF label_lists <> '{""}' THEN
		INSERT INTO @labels
		SELECT string_to_table(coalesce(labels, label_lists[1]), E'\n'), id FROM (SELECT unnest(ids) AS id, unnest(label_lists) AS labels) u;
	END IF;
	{{template "add deltas"}};
END $$;

-- Stores one job without labels. It is a fifth quicker, since it has no arrays to take apart.
CREATE OR REPLACE FUNCTION @insert_lone_job(
	id uuid, lane bigint, queue text, kind text, priority int, state smallint, owner uuid, claims int,
	changed bigint, due bigint, args bytea, meta bytea, head bytea
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	{{template "durably"}}
	INSERT INTO @jobs (id, version, lane, queue, kind, priority, state, owner, claims, changed, due, args, meta)
	VALUES (id, 1, lane, queue, kind, priority, state, owner, claims, changed, due, args, meta);
	INSERT INTO @counts (enqueued, streams, ns, queues, kinds, heads)
	VALUES (state = 1, ARRAY[lane + state], '{1}', ARRAY[queue], ARRAY[kind], ARRAY[head]);
END $$;

-- Rewrites jobs, and returns those that were stale, absent or locked. The deltas
-- assume that there are none.
CREATE OR REPLACE FUNCTION @put_jobs(
	ids uuid[], versions bigint[], old_streams bigint[],
	{{template "changeable"}},
	{{template "deltas"}}
) RETURNS SETOF uuid
LANGUAGE plpgsql SET lock_timeout = '1s' {{template "pinned"}} AS $$
DECLARE
	written uuid[];
BEGIN
	{{template "durably"}}
	WITH moved AS (
		UPDATE @jobs j SET version = j.version + 1, claimer = NULL, claimed = NULL,
			(state, owner, claims, changed, due, args, meta) = ({{template "new values" "j.args"}})
		FROM (SELECT unnest(ids) AS id, unnest(versions) AS version, unnest(old_streams) AS stream, {{template "unnest changeable"}}) u
		-- With = the planner might read a table that it takes for small from end to end.
		WHERE j.id BETWEEN u.id AND u.id AND j.version = coalesce(u.version, versions[1])
			AND j.lane + {{template "state"}} = coalesce(u.stream, old_streams[1])
			-- A row untouched since its claim is free. Only a lock taken in the
			-- instant between this test and the write is waited for.
			AND (j.claimer IS NOT NULL AND j.xmax = j.xmin OR EXISTS (SELECT FROM @jobs WHERE ctid = j.ctid FOR UPDATE SKIP LOCKED))
		RETURNING j.id
	)
	SELECT array_agg(id) INTO written FROM moved;
	{{template "add deltas"}};
	IF cardinality(written) IS DISTINCT FROM cardinality(ids) THEN
		RETURN QUERY WITH refused AS (
			SELECT id, coalesce(stream, old_streams[1]) AS stream, coalesce(state, states[1]) AS state
			FROM unnest(ids, old_streams, states) u(id, stream, state) WHERE id NOT IN (SELECT unnest(written))
		), sums AS (
			SELECT side.stream, sum(side.n) AS n FROM refused r, LATERAL (VALUES (r.stream, 1), ((r.stream & ~31) + r.state, -1)) side(stream, n)
			GROUP BY side.stream
		), uncounted AS (
			{{template "add changes"}}
		)
		SELECT id FROM refused;
	END IF;
END $$;

-- Applies a change, or none of it and returns false. Guards come sorted, and
-- rows are locked in that order, so that changes queue rather than deadlock. An
-- absent row is locked by inserting it.
CREATE OR REPLACE FUNCTION @commit(
	guarded_ids uuid[], guarded_id_versions bigint[], guarded_keys bytea[], guarded_key_versions bigint[],
	absent_ids uuid[], deleted_ids uuid[], absent_keys bytea[], deleted_keys bytea[], prefixes bytea[], prefix_ends bytea[],
	keys bytea[], is_new boolean[], record_dues bigint[], record_values bytea[],
	new_ids uuid[], lanes bigint[], queues text[], kinds text[], priorities int[], label_lists text[],
	new_states smallint[], new_owners uuid[], new_claims int[], new_changes bigint[], new_dues bigint[], new_args bytea[], new_metas bytea[],
	ids uuid[], versions bigint[], old_streams bigint[], {{template "changeable"}},
	{{template "deltas"}}
) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '50ms' {{template "pinned"}} AS $$
DECLARE
	elapsed interval;
BEGIN
	{{template "durably"}}
	IF guarded_keys <> '{}' THEN
		IF cardinality(guarded_keys) > (
			SELECT count(*) FROM unnest(guarded_keys, guarded_key_versions) u(key, version),
				LATERAL (SELECT FROM @records WHERE key = u.key AND version = u.version FOR UPDATE) held
		) THEN
			RAISE serialization_failure;
		END IF;
	END IF;
	IF guarded_ids <> '{}' THEN
		IF cardinality(guarded_ids) > (
			SELECT count(*) FROM unnest(guarded_ids, guarded_id_versions) u(id, version),
				LATERAL (SELECT FROM @jobs WHERE id = u.id AND version = u.version FOR UPDATE) held
		) THEN
			RAISE serialization_failure;
		END IF;
	END IF;

	IF true = ANY (is_new) OR absent_keys <> '{}' THEN
		INSERT INTO @records
		SELECT u.key, nextval('@record_versions'), u.due, u.value FROM (
			SELECT * FROM unnest(keys, is_new, record_dues, record_values) UNION ALL SELECT unnest(absent_keys), true, 0, ''
		) u(key, fresh, due, value)
		WHERE u.fresh ORDER BY u.key;
	END IF;
	IF absent_ids <> '{}' THEN
		INSERT INTO @jobs SELECT id, 0, 0, 0, 0, 0, 0, 0, id, NULL, NULL, '', '', NULL, '', '' FROM unnest(absent_ids) id;
		DELETE FROM @jobs WHERE id = ANY (absent_ids);
	END IF;
	IF new_ids <> '{}' THEN
		PERFORM @insert_jobs(new_ids, lanes, queues, kinds, priorities, label_lists,
			new_states, new_owners, new_claims, new_changes, new_dues, new_args, new_metas, false, '{}', '{}', '{}', '{}', '{}');
	END IF;
	IF ids <> '{}' THEN
		PERFORM @put_jobs(ids, versions, old_streams, states, owners, claim_counts, changes, dues, arg_lists, metas,
			false, '{}', '{}', '{}', '{}', '{}');
		IF FOUND THEN
			RAISE serialization_failure;
		END IF;
	END IF;
	IF deleted_ids <> '{}' THEN
		WITH gone AS (DELETE FROM @jobs j WHERE id = ANY (deleted_ids) RETURNING id, labels, lane + {{template "state"}} AS stream),
		unlabelled AS (
			DELETE FROM @labels WHERE ctid = ANY (ARRAY(
				SELECT (SELECT ctid FROM @labels WHERE label = l.label AND id = l.id)
				FROM (SELECT string_to_table(labels, E'\n') AS label, id FROM gone) l
			))
		), sums AS (SELECT stream, -count(*) AS n FROM gone GROUP BY stream)
		{{template "add changes"}};
	END IF;
	{{template "add deltas"}};

	IF deleted_keys <> '{}' OR absent_keys <> '{}' THEN
		DELETE FROM @records WHERE key = ANY (deleted_keys || absent_keys);
	END IF;
	IF prefixes <> '{}' THEN
		FOR i IN 1..cardinality(prefixes) LOOP
			DELETE FROM @records WHERE key >= prefixes[i] AND key < prefix_ends[i] AND key NOT IN (SELECT unnest(keys));
		END LOOP;
	END IF;
	IF false = ANY (is_new) THEN
		UPDATE @records r SET version = nextval('@record_versions'), due = u.due, value = u.value
		FROM unnest(keys, is_new, record_dues, record_values) u(key, fresh, due, value),
			LATERAL (SELECT ctid FROM @records WHERE key = u.key OFFSET 0) held
		WHERE r.ctid = held.ctid AND NOT u.fresh;
	END IF;
	RETURN true;
-- The block is a savepoint, so the transaction goes on.
EXCEPTION WHEN serialization_failure OR unique_violation OR lock_not_available OR deadlock_detected THEN
	RETURN false;
-- A lock timeout that just misses one wait and hits the next has this code, and so
-- has a statement timeout. Their texts are translated, so the time tells them apart.
-- Half of the timeout allows for its timer starting before statement_timestamp.
WHEN query_canceled THEN
	elapsed := clock_timestamp() - statement_timestamp();
	IF elapsed < current_setting('lock_timeout')::interval OR elapsed >= nullif(current_setting('statement_timeout'), '0')::interval / 2 THEN
		RAISE;
	END IF;
	RETURN false;
END $$;

{{- define "changeable" -}}
states smallint[], owners uuid[], claim_counts int[], changes bigint[], dues bigint[], arg_lists bytea[], metas bytea[]
{{- end}}

{{- define "unnest changeable" -}}
unnest(states) AS state, unnest(owners) AS owner, unnest(claim_counts) AS claims, unnest(changes) AS changed,
				unnest(dues) AS due, unnest(arg_lists) AS args, unnest(metas) AS meta
{{- end}}

{{- /* The argument stands in for empty args. */}}
{{- define "new values" -}}
coalesce(u.state, states[1]), coalesce(u.owner, owners[1]),
			coalesce(u.claims, claim_counts[1]), coalesce(u.changed, changes[1]), coalesce(u.due, dues[1]),
			coalesce(nullif(coalesce(u.args, arg_lists[1]), ''), {{.}}), coalesce(u.meta, metas[1])
{{- end}}
