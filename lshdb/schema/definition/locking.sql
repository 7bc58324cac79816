-- The locks of batches and of small writes, and the counters that both keep.
-- README.md, beside this file, says who waits for whom, and why that is safe at each isolation level.

CREATE OR REPLACE FUNCTION lshdb._milliseconds() RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL SAFE
RETURN (date_part('epoch', clock_timestamp()) * 1000)::bigint;
COMMENT ON FUNCTION lshdb._milliseconds IS 'Internal: the time.';

-- The sequence lshdb.pause holds a time above the low 15 bits of a generation's id. A row would not do, since others
-- would see it only after the commit.
CREATE OR REPLACE FUNCTION lshdb._pause_is_running() RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
-- A time that is over ten seconds ahead was set under another clock.
RETURN int8range(1, 10000) @> ((pg_sequence_last_value('lshdb.pause') >> 15) - lshdb._milliseconds());
COMMENT ON FUNCTION lshdb._pause_is_running IS 'Internal: whether a batch asks the small writes of its collection to pause. NULL if none ever has.';

CREATE OR REPLACE FUNCTION lshdb._pause_is_for(generation integer) RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN pg_sequence_last_value('lshdb.pause') & 32767 = generation & 32767;
COMMENT ON FUNCTION lshdb._pause_is_for IS 'Internal: whether the latest pause was asked for on behalf of this generation.';

CREATE OR REPLACE FUNCTION lshdb._ask_for_pause(generation integer, milliseconds integer) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    IF lshdb._pause_is_for(generation) OR lshdb._pause_is_running() IS NOT TRUE THEN
        PERFORM setval('lshdb.pause', ((lshdb._milliseconds() + milliseconds) << 15) | (generation & 32767));
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._ask_for_pause IS 'Internal: asks small writes not to begin for so long, unless another collection has asked.';

CREATE OR REPLACE FUNCTION lshdb._lock_deadline() RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL SAFE
RETURN lshdb._milliseconds() + nullif(date_part('epoch', current_setting('lock_timeout')::interval) * 1000, 0);
COMMENT ON FUNCTION lshdb._lock_deadline IS 'Internal: when a wait that begins now reaches the lock_timeout; or NULL.';

-- The timeout starts again for each transaction that shares the row. So beside a stream of those, a long try never ends.
--
-- PostgreSQL has one flag for the lock_timeout, the statement_timeout and a cancellation, so it can confuse them in two
-- ways. If the lock_timeout strikes just as one sharer ends, it is reported as a cancellation. If another cause strikes
-- together with the lock_timeout, that cause is not reported at all. The clock tells which it was.
CREATE OR REPLACE FUNCTION lshdb._try_collection(generation integer, milliseconds bigint) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    usual text := current_setting('lock_timeout');
    runs_out timestamptz := clock_timestamp() + make_interval(secs => milliseconds / 1000.0);
BEGIN
    BEGIN
        PERFORM set_config('lock_timeout', greatest(milliseconds, 1)::text, true);
        PERFORM FROM lshdb.generations g WHERE g.id = generation FOR NO KEY UPDATE;
        PERFORM set_config('lock_timeout', usual, true);
        RETURN true;
    EXCEPTION
        WHEN lock_not_available THEN
            NULL;
        WHEN query_canceled THEN
            IF clock_timestamp() < runs_out THEN
                RAISE;
            END IF;
    END;
    IF clock_timestamp() >= statement_timestamp() + nullif(current_setting('statement_timeout')::interval, '0') THEN
        RAISE query_canceled USING MESSAGE = 'canceling statement due to statement timeout';
    END IF;
    RETURN false;
END $$;
COMMENT ON FUNCTION lshdb._try_collection IS 'Internal: waits so long for a collection''s lock. Returns whether it has it.';

-- pg_locks does not show who holds a row. So a transaction announces that it writes to a generation, by an advisory
-- lock that nobody waits for. It also notes the generation in the setting lshdb.sharing, which ends with it.
CREATE OR REPLACE FUNCTION lshdb._announcement_class() RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 1819502711;
COMMENT ON FUNCTION lshdb._announcement_class IS 'Internal: the first key of lshdb''s advisory locks, which is "lshw" in ASCII.';

CREATE OR REPLACE FUNCTION lshdb._announce(generation integer) RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN (pg_try_advisory_xact_lock_shared(lshdb._announcement_class(), generation) IS NOT NULL)
    AND set_config('lshdb.sharing', concat(current_setting('lshdb.sharing', true), '(', generation, ')'), true) IS NOT NULL;
COMMENT ON FUNCTION lshdb._announce IS 'Internal: says that this transaction makes small writes to a generation. Always true.';

CREATE OR REPLACE FUNCTION lshdb._has_announced(generation integer) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(strpos(current_setting('lshdb.sharing', true), concat('(', generation, ')')) > 0, false);
COMMENT ON FUNCTION lshdb._has_announced IS 'Internal: whether this transaction has made a small write to a generation.';

CREATE OR REPLACE FUNCTION lshdb._other_writers(generation integer) RETURNS text[]
LANGUAGE sql VOLATILE PARALLEL UNSAFE AS $$
    SELECT ARRAY(
        SELECT l.virtualtransaction FROM pg_locks l
        WHERE l.locktype = 'advisory' AND l.classid = lshdb._announcement_class() AND l.objid = generation
            AND l.pid <> pg_backend_pid() AND l.database = (SELECT d.oid FROM pg_database d WHERE d.datname = current_database())
    )
$$;
COMMENT ON FUNCTION lshdb._other_writers IS 'Internal: the other open transactions that make small writes to a generation.';

-- PostgreSQL lets new sharers of a row pass a writer that waits for all of it. That keeps one long transaction from
-- stalling everyone behind a batch, but a stream of small writes would keep the batch out for ever.
--
-- So the batch waits in rounds. In each it first asks small writes to pause, so that the open ones can end. If that was
-- not enough, it lets them go on, and watches how long the open ones last. The next pause is twice as long as those
-- took that it saw end. A transaction that stays open thus causes no long pause.
CREATE OR REPLACE FUNCTION lshdb._await_collection(generation integer) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    deadline bigint := lshdb._lock_deadline();
    may_deadlock boolean := pg_current_xact_id_if_assigned() IS NOT NULL;  -- it holds rows that others may wait for
    deadlock_wait integer := date_part('epoch', current_setting('deadlock_timeout')::interval) * 1000 + 500;
    -- These times are milliseconds.
    pause bigint := 100;
    longest_watch bigint := 500;
    began bigint;
    elapsed bigint;
    last_end bigint;
    still_open text[];
    open_now text[];
BEGIN
    <<rounds>>
    LOOP
        began := lshdb._milliseconds();
        elapsed := 0;
        last_end := 0;
        still_open := lshdb._other_writers(generation);
        WHILE elapsed < pause + CASE WHEN still_open = '{}' THEN 200 ELSE longest_watch END LOOP
            IF elapsed < pause THEN
                PERFORM lshdb._ask_for_pause(generation, 50);
            END IF;
            EXIT rounds WHEN lshdb._try_collection(generation, 10);
            IF lshdb._milliseconds() >= deadline THEN
                RAISE lock_not_available USING MESSAGE = 'canceling statement due to lock timeout';
            END IF;
            elapsed := lshdb._milliseconds() - began;
            open_now := lshdb._other_writers(generation);
            IF NOT still_open <@ open_now THEN
                still_open := ARRAY(SELECT unnest(still_open) INTERSECT SELECT unnest(open_now));
                last_end := elapsed;
            END IF;
        END LOOP;
        -- PostgreSQL looks for a deadlock only after a long wait. One is made from the second round on.
        IF may_deadlock AND longest_watch >= 1000 THEN
            PERFORM lshdb._ask_for_pause(generation, deadlock_wait);
            EXIT WHEN lshdb._try_collection(generation, least(deadlock_wait, deadline - lshdb._milliseconds()));
        END IF;
        pause := least(greatest(2 * last_end, 100), 8 * pause);
        longest_watch := least(2 * longest_watch, 60000);
    END LOOP;
    PERFORM lshdb._ask_for_pause(generation, 0);
END $$;
COMMENT ON FUNCTION lshdb._await_collection IS 'Internal: waits until no small write holds a collection, and locks it.';

CREATE OR REPLACE FUNCTION lshdb._settle_counters(generation integer, revision text) RETURNS SETOF lshdb.generations
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
DECLARE
    clock bigint := coalesce(pg_sequence_last_value('lshdb.write_sequence'), 0);
BEGIN
    RETURN QUERY
    WITH taken AS (DELETE FROM lshdb.counter_deltas t WHERE t.generation = generation RETURNING *), total AS (
        SELECT sum(t.documents) AS documents, sum(t.sketches) AS sketches, sum(t.pending) AS pending,
               sum(t.removed) AS removed, max(t.write_number) AS write_number
        FROM taken t
    )
    UPDATE lshdb.generations g
    SET version = g.version + 1, writer_revision = revision, write_number = clock,
        next_serial = g.next_serial + coalesce(total.write_number - g.write_number, 0),
        next_ordinal = g.next_ordinal + coalesce(total.write_number - g.write_number, 0),
        documents = g.documents + coalesce(total.documents, 0), sketches = g.sketches + coalesce(total.sketches, 0),
        pending = g.pending + coalesce(total.pending, 0), removed = g.removed + coalesce(total.removed, 0)
    FROM total WHERE g.id = generation
    RETURNING g.*;
END $$;
COMMENT ON FUNCTION lshdb._settle_counters IS 'Internal: under a collection''s lock, adds its counter deltas to its row.';

CREATE OR REPLACE FUNCTION lshdb._lock_collection(collection text, given integer, revision text) RETURNS SETOF lshdb.generations
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    wanted integer;
BEGIN
    -- Again, if a rebuild has retired the generation meanwhile.
    LOOP
        SELECT g.id INTO wanted FROM lshdb.generations g
        WHERE (given IS NULL AND g.state = 'live' AND g.collection = collection COLLATE "C")
            OR (g.id = given AND g.state <> 'retired');
        EXIT WHEN NOT FOUND;
        PERFORM FROM lshdb.generations g WHERE g.id = wanted AND g.state <> 'retired' FOR NO KEY UPDATE SKIP LOCKED;
        IF FOUND THEN
            RETURN QUERY SELECT * FROM lshdb._settle_counters(wanted, revision);
            EXIT;
        END IF;
        PERFORM lshdb._await_collection(wanted);
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb._lock_collection IS
    'Internal: locks the live generation of a name, or a given one, against all other writers.';

CREATE OR REPLACE FUNCTION lshdb._pause_for_a_batch(generation integer) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    deadline bigint := lshdb._lock_deadline();
BEGIN
    WHILE lshdb._pause_is_running() AND lshdb._pause_is_for(generation) LOOP
        EXIT WHEN lshdb._milliseconds() >= deadline;
        PERFORM pg_sleep(0.005);
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb._pause_for_a_batch IS 'Internal: sleeps while a waiting batch asks for that, up to the lock_timeout.';

CREATE OR REPLACE FUNCTION lshdb._before_sharing(generation integer) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    -- A transaction that has written holds the lock already, and its pause would only hold the batch up.
    IF lshdb._has_announced(generation) THEN
        RETURN true;
    ELSIF lshdb._pause_is_running() THEN
        PERFORM lshdb._pause_for_a_batch(generation);
    END IF;
    RETURN lshdb._announce(generation);
END $$;
COMMENT ON FUNCTION lshdb._before_sharing IS 'Internal: lets a waiting batch go first. On Citus it is replaced.';

-- A small write's ids are the generation's next ones plus the writes since its counters were settled. So they need no
-- row that all writers would update. A caller in SQL has just looked the generation up, and gives no revision or token.
-- The documents of a collection that follows a table are changed only by the follower, but they can be reviewed.
CREATE OR REPLACE FUNCTION lshdb._share_collection(generation integer, revision text, token uuid, is_review boolean DEFAULT false)
RETURNS lshdb.share LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    shared lshdb.share;
    has_given_way boolean := lshdb._before_sharing(generation);  -- an assignment is quicker than PERFORM
BEGIN
    SELECT id, threshold, bands, rows, successor, flushed_serial, pending, write_number, nextval('lshdb.write_sequence') - write_number - 1, next_serial, next_ordinal,
           containment, collection
    INTO shared FROM (
        SELECT g.id, g.threshold, g.bands, g.rows, g.successor, g.flushed_serial, g.pending, g.write_number, g.next_serial, g.next_ordinal,
               g.containment, g.collection
        FROM lshdb.generations g
        WHERE g.id = generation AND g.state = 'live' AND (g.follow IS NULL OR is_review)
            AND (revision IS NULL OR g.token = _share_collection.token AND revision = (SELECT version_num FROM lshdb.alembic_version))
        FOR SHARE OF g
    ) AS locked;
    IF shared.writes_since < 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the sequence lshdb.write_sequence has been set back',
            HINT = 'Copy the sequences of the lshdb schema along with its tables, or run lshdb vacuum.';
    END IF;
    RETURN shared;
END $$;
COMMENT ON FUNCTION lshdb._share_collection IS
    'Internal: locks a generation against batches. NULLs if it is not live with this revision and token, or follows a table.';

-- A row that was written under a savepoint has a transaction id of its own, which is higher than the main one. Locking a row
-- waits for any other transaction that has written it. So if a locked row's writer still runs, it is this transaction.
CREATE OR REPLACE FUNCTION lshdb._is_own_savepoint(writer xid) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    own bigint := pg_current_xact_id()::text;
    ahead integer := (writer::text::bigint - own)::bit(32)::integer;  -- The short ids wrap around.
BEGIN
    IF ahead < 0 THEN
        RETURN false;
    END IF;
    BEGIN
        RETURN pg_xact_status((own + ahead)::text::xid8) = 'in progress';
    EXCEPTION WHEN invalid_parameter_value THEN  -- The row is so old that its id seems to lie in the future.
        RETURN false;
    END;
END $$;
COMMENT ON FUNCTION lshdb._is_own_savepoint IS 'Internal: whether this transaction wrote a row that it has locked, under a savepoint.';

-- The lock on a key is its row among the pending postings whose place is "origin", the generation's first id.
--
-- Each further version of a row in one transaction would slow the next look at it. So a row that this transaction has
-- written is left alone.
CREATE OR REPLACE FUNCTION lshdb._lock_keys(origin bigint, keys bigint[], sketch bigint, OUT taken integer)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_column
BEGIN
    INSERT INTO lshdb.pending_postings AS l (key, place, sketch) SELECT unnest(keys), origin, _lock_keys.sketch
    ON CONFLICT (key, place) DO UPDATE SET sketch = coalesce(l.sketch, excluded.sketch)
    WHERE l.xmin <> pg_current_xact_id()::xid AND NOT lshdb._is_own_savepoint(l.xmin);
    GET DIAGNOSTICS taken = ROW_COUNT;
END $$;
COMMENT ON FUNCTION lshdb._lock_keys IS
    'Internal: locks distinct keys as they come, and counts those not held before. Those rows post the sketch, unless they post another.';

-- Against deadlocks, every writer locks all its first bands, then all its second bands, and so on. "hashes" may hold
-- those of several sketches one after another, and "per_sketch" says how many each has. With 1 they are simply sorted.
CREATE OR REPLACE FUNCTION lshdb._lock_hashes(generation integer, hashes bigint[], per_sketch integer DEFAULT 1) RETURNS integer
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    RETURN lshdb._lock_keys(lshdb._first_id(generation), ARRAY(
        SELECT lshdb._pending_key(generation, 0, h.hash) FROM unnest(hashes) WITH ORDINALITY AS h (hash, number)
        GROUP BY 1 ORDER BY min((h.number - 1) % per_sketch), 1
    ), NULL);
END $$;
COMMENT ON FUNCTION lshdb._lock_hashes IS 'Internal: locks hashes in order: those of ids or of clusters, or those of whole sketches.';

CREATE OR REPLACE FUNCTION lshdb._lock_clusters(generation integer, sketches bigint[], OUT members bigint[], OUT labels bigint[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    held bigint[] := '{}';
BEGIN
    -- The writer that was waited for may have merged or split them.
    LOOP
        SELECT array_agg(c.sketch), array_agg(c.label) INTO members, labels
        FROM (SELECT label, min(sketch) AS sketch FROM lshdb._cluster_labels(sketches) GROUP BY label) AS c;
        EXIT WHEN labels <@ held;
        PERFORM lshdb._lock_hashes(generation, ARRAY(SELECT lshdb._mix(label) FROM unnest(labels) AS label));
        held := held || labels;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb._lock_clusters IS 'Internal: locks the clusters of some sketches. Returns one of them for each label.';

CREATE OR REPLACE FUNCTION lshdb._most_pending() RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 65536;
COMMENT ON FUNCTION lshdb._most_pending IS 'Internal: from this many rows on, a small write asks for the pending postings to be flushed.';

-- Inserting the sum asks for the upkeep at the commit. Above READ COMMITTED another writer may have taken some deltas since
-- this one's snapshot. Then that one has asked, and this one does nothing.
CREATE OR REPLACE FUNCTION lshdb._sum_deltas(shared lshdb.share) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    is_due boolean;
BEGIN
    WITH taken AS (
        DELETE FROM lshdb.counter_deltas WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM lshdb.counter_deltas WHERE generation = shared.id FOR UPDATE SKIP LOCKED
        ))
        RETURNING *
    )
    INSERT INTO lshdb.counter_deltas (write_number, documents, sketches, pending, removed, settled, generation, is_sum)
    SELECT max(write_number), sum(documents), sum(sketches), sum(pending), sum(removed), shared.write_number, shared.id, true FROM taken
    RETURNING shared.pending + pending >= lshdb._most_pending() INTO is_due;
    RETURN is_due;
EXCEPTION WHEN serialization_failure THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION lshdb._sum_deltas IS 'Internal: makes one row of a generation''s counter deltas. True if a flush is due.';

-- "pending" must be at least the number of pending postings that the write has stored. Callers also count most of their
-- locks' rows into it, so that writes which store nothing still lead to a flush, which deletes those rows.
CREATE OR REPLACE FUNCTION lshdb._add_deltas(
    shared lshdb.share, documents integer DEFAULT 0, sketches integer DEFAULT 0, pending integer DEFAULT 0, removed integer DEFAULT 0
) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_column
DECLARE
    own_number bigint := shared.write_number + shared.writes_since + 1;
BEGIN
    INSERT INTO lshdb.counter_deltas (write_number, documents, sketches, pending, removed, settled, generation)
    VALUES (
        own_number, _add_deltas.documents, _add_deltas.sketches, _add_deltas.pending, _add_deltas.removed, shared.write_number, shared.id
    );
    -- One write in 251 sums the deltas up, since no batch may ever come to do it. Only that write finds out whether a flush
    -- is due. The number is a prime, so that collections that are written in turn all get their share.
    RETURN CASE WHEN own_number % 251 = 1 THEN lshdb._sum_deltas(shared) END;
END $$;
COMMENT ON FUNCTION lshdb._add_deltas IS 'Internal: notes what a small write adds to the counters. True if a flush is due.';

CREATE OR REPLACE FUNCTION lshdb._hashes_of(shared lshdb.share, sketch bigint) RETURNS bigint[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    stored lshdb.sketches;
BEGIN
    SELECT * INTO stored FROM lshdb.sketches s WHERE s.id = sketch;
    RETURN CASE WHEN FOUND THEN lshdb._sketch_hashes(stored, shared.rows, shared.id) END;
END $$;
COMMENT ON FUNCTION lshdb._hashes_of IS 'Internal: sketch_hashes of a stored sketch.';

CREATE OR REPLACE FUNCTION lshdb._id_hash(id text) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN hashtextextended(id COLLATE "C", 0);
COMMENT ON FUNCTION lshdb._id_hash IS 'Internal: the hash by which an id is locked.';

CREATE OR REPLACE FUNCTION lshdb._lock_document(shared lshdb.share, id text) RETURNS lshdb.records
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    stored lshdb.records;
    locked integer := lshdb._lock_keys(lshdb._first_id(shared.id), ARRAY[lshdb._pending_key(shared.id, 0, lshdb._id_hash(id))], NULL);
BEGIN
    SELECT * INTO stored FROM lshdb.records r WHERE r.id = _lock_document.id COLLATE "C" AND r.generation = shared.id;
    RETURN stored;
END $$;
COMMENT ON FUNCTION lshdb._lock_document IS 'Internal: locks an id, and returns its document or NULLs.';

CREATE OR REPLACE FUNCTION lshdb._lock_ahead(revision text, token uuid, generation integer, ids text[], hashes bigint[]) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    shared lshdb.share := lshdb._share_collection(generation, revision, token);
    sketch bigint;
BEGIN
    IF shared.id IS NOT NULL THEN
        PERFORM lshdb._lock_hashes(generation, ARRAY(SELECT lshdb._id_hash(unnest(ids))));
        FOR sketch IN SELECT r.sketch FROM lshdb.records r WHERE r.id = ANY (ids COLLATE "C") AND r.generation = generation LOOP
            hashes := hashes || lshdb._hashes_of(shared, sketch);
        END LOOP;
        PERFORM lshdb._lock_hashes(generation, hashes, shared.bands + 1), lshdb._add_deltas(shared, pending => cardinality(hashes));
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION lshdb._lock_ahead IS 'Internal: before several writes, takes their locks in one order, against deadlocks.';

CREATE OR REPLACE FUNCTION lshdb._tell_rebuild(successor integer, ids text[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE AS $$
BEGIN
    INSERT INTO lshdb.rebuild_queue (generation, key) SELECT successor, unnest(ids) ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION lshdb._tell_rebuild IS 'Internal: if a collection is being rebuilt, these documents must be copied again.';
