-- Removing one document, as a small write. README.md, beside this file, says what it waits for and why.
-- Start at lshdb._erase, at the end.
--
-- Copies of a text share one sketch, which is deleted only with its last document. Its pending postings are deleted with it.
-- Those that are packed into a run cannot be, so its id is noted in lshdb.removed until the run is merged.

CREATE OR REPLACE FUNCTION lshdb._pending_postings_of(generation integer, ids bigint[], OUT keys bigint[], OUT sketches bigint[])
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
#variable_conflict use_variable
DECLARE
    rows_per_band integer;
    containment boolean;
BEGIN
    SELECT g.rows, g.containment INTO rows_per_band, containment FROM lshdb.generations g WHERE g.id = generation;
    SELECT array_agg(k.key), array_agg(k.id) INTO keys, sketches FROM (
        -- Not the row itself, which on Citus has its shard's type.
        SELECT (own).id, unnest(lshdb._pending_keys(generation, lshdb._sketch_hashes(own, rows_per_band, generation), own, containment)) AS key
        FROM (SELECT ROW(s.*)::lshdb.sketches AS own FROM lshdb.sketches s WHERE s.id = ANY (ids) OFFSET 0) AS stored
    ) AS k;
END $$;
COMMENT ON FUNCTION lshdb._pending_postings_of IS 'Internal: the postings of stored sketches, as they are while pending.';

CREATE OR REPLACE FUNCTION lshdb._drop_sketches(
    generation integer, rows_per_band integer, flushed_serial bigint, suspects bigint[], OUT gone bigint[], OUT flushed integer
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
DECLARE
    origin bigint := lshdb._first_id(generation);
    first_pending bigint := origin + flushed_serial;
    tag bigint := lshdb._hash_tag(generation);
    has_hot_buckets boolean := EXISTS (
        SELECT FROM lshdb.hot_buckets c WHERE c.hash BETWEEN tag AND tag + lshdb._hash_bits(-1) AND c.generation = generation
    );
    pending record;
    hashes bigint[];
BEGIN
    -- max() reads the index from the newest document. EXISTS would read it from the oldest, and so step over every copy that
    -- this transaction has expired already.
    gone := ARRAY(
        SELECT s.id FROM lshdb.sketches s
        WHERE s.id = ANY (suspects) AND (SELECT max(r.ordinal) FROM lshdb.records r WHERE r.sketch = s.id) IS NULL ORDER BY 1
    );
    -- This binary search counts those whose postings are in runs.
    flushed := width_bucket(first_pending - 1, gone);
    IF flushed > 0 THEN
        INSERT INTO lshdb.removed SELECT unnest(gone[:flushed]);
    END IF;
    IF flushed < cardinality(gone) THEN
        pending := lshdb._pending_postings_of(generation, gone[flushed + 1:]);
        -- Clear a lock's row, but keep it. A REPEATABLE READ writer that began before this removal will update it, and so
        -- fail instead of linking to a deleted sketch.
        UPDATE lshdb.pending_postings l SET sketch = NULL FROM unnest(pending.keys, pending.sketches) AS g (key, sketch)
        WHERE l.key = g.key AND l.place = origin AND l.sketch = g.sketch;
        DELETE FROM lshdb.pending_postings l USING unnest(pending.keys, pending.sketches) AS g (key, sketch)
        WHERE l.key = g.key AND l.place = g.sketch;
    END IF;
    IF has_hot_buckets AND gone <> '{}' THEN
        hashes := ARRAY(
            SELECT DISTINCT unnest(lshdb._bands_of(s.signature, s.scope, rows_per_band, generation)) FROM lshdb.sketches s WHERE s.id = ANY (gone)
        );
        PERFORM lshdb._leave_hot_buckets(generation, hashes, gone);
    END IF;
    IF gone <> '{}' THEN
        DELETE FROM lshdb.sketches s WHERE s.id = ANY (gone);
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._drop_sketches IS
    'Internal: deletes those that no document uses, with their postings. Returns them sorted, and how many were in runs.';

-- The caller ends its write by giving the "remnants" to lshdb._pass_keys.
CREATE OR REPLACE FUNCTION lshdb._delete_document(shared lshdb.share, old lshdb.records, OUT needs_flush boolean, OUT remnants lshdb.remnants)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    label bigint := old.sketch;  -- its cluster, if it has one
    dropped record;
    ends bigint[];  -- the sketches that the removed one was linked to
    may_split boolean := false;
BEGIN
    IF old.sketch <> lshdb._first_id(shared.id) THEN
        label := (lshdb._lock_clusters(shared.id, ARRAY[old.sketch])).labels[1];
    END IF;
    DELETE FROM lshdb.records r WHERE r.id = old.id AND r.generation = shared.id AND r.sketch = old.sketch;
    dropped := lshdb._drop_sketches(shared.id, shared.rows, shared.flushed_serial, ARRAY[old.sketch]);
    IF label <> old.sketch THEN
        IF dropped.gone <> '{}' THEN
            ends := ARRAY(SELECT neighbour FROM lshdb._cut_links(dropped.gone) ORDER BY 1);
        END IF;
        -- The cluster stays whole if the removed sketch's neighbours can be linked to each other instead.
        IF cardinality(ends) > 1 THEN
            may_split := NOT lshdb._bridge(shared, ends);
        END IF;
        remnants := lshdb._leave_clusters(ARRAY[label], ARRAY[old.ordinal], split => CASE WHEN may_split THEN ARRAY[label] END);
        IF remnants.detached <> '{}' THEN
            PERFORM lshdb._relink(shared, remnants.detached);
        END IF;
    END IF;
    -- It has locked its bands, its whole set, its id and its cluster.
    needs_flush := lshdb._add_deltas(
        shared, documents => -1, sketches => -cardinality(dropped.gone), pending => shared.bands + 3, removed => dropped.flushed
    );
END $$;
COMMENT ON FUNCTION lshdb._delete_document IS 'Internal: for a document whose id and bands are locked.';

CREATE OR REPLACE FUNCTION lshdb._erase(
    revision text, token uuid, generation integer, id text, effort text DEFAULT '', OUT was_there boolean, OUT needs_flush boolean
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    shared lshdb.share := lshdb._share_collection(generation, revision, token);
    old lshdb.records;
    departure record;
BEGIN
    IF shared.id IS NULL THEN
        RETURN;
    END IF;
    old := lshdb._lock_document(shared, id);
    was_there := old.id IS NOT NULL;
    IF was_there THEN
        PERFORM lshdb._lock_hashes(generation, lshdb._hashes_of(shared, old.sketch), shared.bands + 1),
                lshdb._tell_rebuild(shared.successor, ARRAY[id]), set_config('lshdb.effort', effort, true);
        departure := lshdb._delete_document(shared, old);
        needs_flush := departure.needs_flush;
        IF (departure.remnants).detached <> '{}' THEN
            PERFORM lshdb._pass_keys(departure.remnants);
        END IF;
    ELSE
        needs_flush := lshdb._add_deltas(shared, pending => 1);
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._erase IS 'Internal: removes a document. NULL says that the generation is not live.';
