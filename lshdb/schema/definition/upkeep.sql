-- What keeps a collection small that is written only through SQL, where no batch ever comes to flush or merge.
--
-- Two things would otherwise grow with its history. One is the *spent* locks: the rows of lshdb.pending_postings by which
-- small writes have taken turns, and which hold no posting. The other is the runs that an earlier load has packed, once their
-- sketches are all removed.
--
-- One small write in 251 deletes some of both. Until it commits, it holds the rows that it has deleted, and the writer of an
-- unrelated document may need one of them. So it does this work only at its commit, through a deferred trigger. It passes over
-- the rows that others hold, and leaves its turn out rather than wait or fail.

-- PostgreSQL shows every role the snapshots of all others. A transaction that begins later cannot have an older one.
CREATE OR REPLACE FUNCTION lshdb._oldest_snapshot() RETURNS integer
LANGUAGE sql VOLATILE PARALLEL UNSAFE AS $$
    SELECT greatest(max(age(a.backend_xmin)), max(age(a.backend_xid)), age(pg_snapshot_xmin(pg_current_snapshot())::xid))
    FROM pg_stat_get_activity(NULL) a WHERE a.datid = (SELECT d.oid FROM pg_database d WHERE d.datname = current_database())
$$;
COMMENT ON FUNCTION lshdb._oldest_snapshot IS 'Internal: the age, in transactions, of the oldest snapshot in this database.';

CREATE OR REPLACE FUNCTION lshdb._pending_pages() RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL SAFE AS $$
    SELECT pg_relation_size('lshdb.pending_postings') / current_setting('block_size')::integer
$$;
COMMENT ON FUNCTION lshdb._pending_pages IS 'Internal: the size of lshdb.pending_postings.';

-- A spent lock still has one use. A REPEATABLE READ writer whose snapshot misses the lock's last holder must fail on that row
-- (see README.md). So the row goes only once every snapshot sees it.
CREATE OR REPLACE FUNCTION lshdb._delete_spent_locks(first_page bigint, pages integer) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET enable_seqscan = off SET enable_indexscan = off SET enable_bitmapscan = off AS $$
DECLARE
    first tid := format('(%s,0)', first_page);
    beyond tid := format('(%s,0)', first_page + pages);
    oldest_snapshot integer := lshdb._oldest_snapshot();
BEGIN
    DELETE FROM lshdb.pending_postings WHERE ctid = ANY (ARRAY(
        SELECT l.ctid FROM lshdb.pending_postings l
        WHERE l.ctid >= first AND l.ctid < beyond AND l.sketch IS NULL AND age(l.xmin) > oldest_snapshot
        FOR UPDATE SKIP LOCKED
    ));
END $$;
COMMENT ON FUNCTION lshdb._delete_spent_locks IS 'Internal: the spent locks in some pages, of every collection. Citus uses no such locks, and replaces this.';

-- Expiry empties the oldest run first. No look-up can miss a posting by this, since the run has none of a stored sketch.
-- A run is retired at once. Its rows, and the notes in lshdb.removed of its sketches, are then deleted a few at a time. The rows
-- stay for two seconds, as after a merge, for the searches on Citus that have just read the run's own row.
CREATE OR REPLACE FUNCTION lshdb._delete_dead_runs(generation integer, OUT forgotten bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    origin bigint := lshdb._first_id(generation);
    last bigint := lshdb._last_id(generation);
    oldest bigint;
    before_live_runs bigint;
    run bigint;
    slots bigint[];
BEGIN
    IF EXISTS (SELECT FROM lshdb.runs r WHERE r.generation = generation AND r.state = 'live') THEN
        oldest := coalesce((SELECT min(s.id) FROM lshdb.sketches s WHERE s.id BETWEEN origin AND last), last);
        UPDATE lshdb.runs r SET state = 'retired', expires_at = clock_timestamp() + interval '2 seconds' WHERE r.id = ANY (ARRAY(
            SELECT d.id FROM lshdb.runs d
            WHERE d.generation = generation AND d.state = 'live' AND d.base + d.span < oldest FOR UPDATE SKIP LOCKED
        ));
    END IF;

    SELECT r.id INTO run FROM lshdb.runs r
    WHERE r.generation = generation AND r.state = 'retired' AND r.expires_at < clock_timestamp() LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        slots := ARRAY(
            SELECT p.slot FROM lshdb.postings p
            WHERE p.slot >= lshdb._slot_of(run, 0, 0) AND p.slot < lshdb._slot_of(run + 1, 0, 0) ORDER BY 1 LIMIT 1000
        );
        DELETE FROM lshdb.postings p WHERE p.slot = ANY (slots);
        DELETE FROM lshdb.runs r WHERE r.id = run AND cardinality(slots) < 1000;
    END IF;

    before_live_runs := coalesce((SELECT min(r.base) FROM lshdb.runs r WHERE r.generation = generation AND r.state = 'live'), last);
    DELETE FROM lshdb.removed d WHERE d.sketch = ANY (ARRAY(
        SELECT r.sketch FROM lshdb.removed r WHERE r.sketch BETWEEN origin AND before_live_runs ORDER BY 1 LIMIT 5000 FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS forgotten = ROW_COUNT;
END $$;
COMMENT ON FUNCTION lshdb._delete_dead_runs IS 'Internal: a step of deleting the oldest runs, if they have no stored sketch.';

-- It has its owner's rights, since a writer that used a SECURITY DEFINER function has none by the time of its commit.
--
-- Each turn sweeps the next 256 pages, so the sweep moves on by about one page for each write. A page has about 150 rows and a
-- write spends about ten locks. So only one row in fifteen is a spent lock by the time that the sweep comes round again.
CREATE OR REPLACE FUNCTION lshdb._keep_up() RETURNS trigger
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '10ms' AS $$
DECLARE
    pages integer := 256;
    forgotten bigint;
BEGIN
    IF TG_RELID <> 'lshdb.counter_deltas'::regclass THEN
        RAISE insufficient_privilege USING MESSAGE = 'this trigger is for lshdb.counter_deltas alone';
    END IF;
    PERFORM lshdb._delete_spent_locks(NEW.write_number / 251 % (lshdb._pending_pages() / pages + 1) * pages, pages);
    forgotten := lshdb._delete_dead_runs(NEW.generation);
    IF forgotten > 0 THEN
        -- This delta belongs to no write, so it takes the generation's own number, and uses up no id.
        INSERT INTO lshdb.counter_deltas (write_number, documents, sketches, pending, removed, settled, generation)
        SELECT g.write_number, 0, 0, 0, -forgotten, g.write_number, g.id FROM lshdb.generations g WHERE g.id = NEW.generation;
    END IF;
    RETURN NULL;
EXCEPTION WHEN serialization_failure OR lock_not_available OR deadlock_detected OR read_only_sql_transaction THEN
    RETURN NULL;
END $$;
COMMENT ON FUNCTION lshdb._keep_up IS 'Internal: the upkeep that small writes do in turn.';
REVOKE ALL ON FUNCTION lshdb._keep_up FROM PUBLIC;

DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'lshdb.counter_deltas'::regclass AND tgname = 'keep_up') THEN
        CREATE CONSTRAINT TRIGGER keep_up AFTER INSERT ON lshdb.counter_deltas DEFERRABLE INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.is_sum) EXECUTE FUNCTION lshdb._keep_up();
    END IF;
END $$;
