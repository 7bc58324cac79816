-- Reading the index from hashes to sketches, which are stored shingle sets. A search finds its candidates through it: the
-- sketches that share a band's hash with the query.
--
-- A "posting" says that a sketch has a hash. The newest are pending, with a row each. The others are packed into "runs", each
-- of which has the postings of one range of sketch ids. index/postings/README.md explains them, and packing.py beside it has
-- their format.
--
-- A run's sketch ids lie above its "base", by at most its "span". It is sorted by "key", which is a hash with its halves swapped.
-- The top of a key chooses a "slot", which is a sorted array of entries. An entry is a key shifted left by the run's "width",
-- plus the sketch's distance from the base. So all entries of one key lie just above key << width, which is called its "origin".

CREATE OR REPLACE FUNCTION lshdb._key_of(hash bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((hash & 16777215) << 24) | ((hash >> 24) & 16777215);
COMMENT ON FUNCTION lshdb._key_of IS 'Internal: where a hash lies in a run; and the reverse.';

CREATE OR REPLACE FUNCTION lshdb._pending_key(generation integer, kind integer, hash bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (lshdb._hash_tag(generation) | lshdb._key_of(hash)) # (-kind)::bigint;
COMMENT ON FUNCTION lshdb._pending_key IS 'Internal: where a hash lies among the pending postings. A fingerprint''s key is inverted.';

CREATE OR REPLACE FUNCTION lshdb._bands_of(signature integer[], scope bigint, rows_per_band integer, generation integer) RETURNS bigint[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN lshdb._in_scope(lshdb._band_hashes(signature, rows_per_band, generation), scope);
COMMENT ON FUNCTION lshdb._bands_of IS 'Internal: the hashes of a sketch''s bands.';

CREATE OR REPLACE FUNCTION lshdb._sketch_hashes(own lshdb.sketches, rows_per_band integer, generation integer) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF coalesce(cardinality(own.shingles), 0) = 0 THEN
        RETURN '{}';
    END IF;
    RETURN lshdb._in_scope(
        lshdb._band_hashes(own.signature, rows_per_band, generation)
            || (lshdb._hash_tag(generation) | lshdb._set_hash(own.shingles, own.weights)),
        own.scope
    );
END $$;
COMMENT ON FUNCTION lshdb._sketch_hashes IS 'Internal: the hashes of a sketch''s bands, and then that of its whole set.';

CREATE OR REPLACE FUNCTION lshdb._shingle_key(shingle integer, scope bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((shingle # coalesce(scope, 0)) & 4294967295) << 16;
COMMENT ON FUNCTION lshdb._shingle_key IS 'Internal: the lowest key of a shingle''s postings. Each adds the size of its set, up to 65,535.';

CREATE OR REPLACE FUNCTION lshdb._pending_keys(generation integer, hashes bigint[], own lshdb.sketches, containment boolean) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(
        SELECT lshdb._pending_key(generation, 0, unnest(hashes))
        UNION SELECT lshdb._pending_key(generation, 1, unnest(own.fingerprints))
        UNION SELECT lshdb._pending_key(
            generation, 1, lshdb._key_of(lshdb._shingle_key(unnest(own.shingles), own.scope) | least(cardinality(own.shingles), 65535))
        ) WHERE containment
    );
END $$;
COMMENT ON FUNCTION lshdb._pending_keys IS 'Internal: the keys of all of a sketch''s postings.';

CREATE OR REPLACE FUNCTION lshdb._entries_between(entries bigint[], above bigint, up_to bigint) RETURNS bigint[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN entries[width_bucket(above, entries) + 1 : width_bucket(up_to, entries)];
COMMENT ON FUNCTION lshdb._entries_between IS 'Internal: those above one value and up to another, by binary search.';

-- The sketches with an id from "first" to "last" that have one of the hashes; at most "most" rows. "kind" is 0 for the hashes
-- of bands, and 1 for fingerprints. The settings keep the plan right before any ANALYZE.
CREATE OR REPLACE FUNCTION lshdb._look_up(generation integer, kind integer, hashes bigint[], first bigint, last bigint, most bigint)
RETURNS TABLE (hash bigint, sketch bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    has_pending boolean;
    has_removed boolean;
    pending bigint[];
    tag bigint := lshdb._hash_tag(generation);
    lock_place bigint := lshdb._first_id(generation);
BEGIN
    -- Both tables are usually empty, and then need not be asked for each hash. A small write since the last batch may have left
    -- pending postings that the generation's row does not count yet.
    SELECT g.pending > 0 OR (
               SELECT max(t.write_number) FROM lshdb.counter_deltas t WHERE t.generation = generation AND t.write_number > g.write_number
           ) IS NOT NULL,
           (SELECT min(r.sketch) FROM lshdb.removed r WHERE r.sketch BETWEEN first AND last) IS NOT NULL
    INTO has_pending, has_removed FROM lshdb.generations g WHERE g.id = generation;
    IF has_pending THEN
        pending := ARRAY(SELECT lshdb._pending_key(generation, kind, unnest(hashes)));
    END IF;
    RETURN QUERY
    WITH probes AS (
        SELECT h.hash, r.base, lshdb._slot_of(r.id, lshdb._key_of(h.hash), r.shift) AS slot,
               lshdb._key_of(h.hash) << r.width AS origin,
               greatest(first - 1 - r.base, 0) AS above, least(last - r.base, r.span) AS up_to
        -- The lateral join makes the runs the outer loop, so that each is walked once.
        FROM lshdb.runs r, LATERAL (SELECT unnest(hashes) AS hash WHERE r.kind = kind) AS h
        WHERE r.generation = generation AND r.kind = kind AND r.state = 'live' AND r.base < last AND r.base + r.span >= first
        OFFSET 0
    ), packed AS (
        SELECT q.hash, unnest(lshdb._entries_between(p.entries, q.origin + q.above, q.origin + q.up_to)) - q.origin + q.base AS sketch
        FROM probes q JOIN lshdb.postings p ON p.slot = q.slot
        WHERE p.entries[width_bucket(q.origin + q.up_to, p.entries)] > q.origin + q.above  -- It spares slicing for an absent key.
    ), unpacked AS (
        SELECT l.key, l.sketch FROM lshdb.pending_postings l
        WHERE l.key = ANY (coalesce(pending, '{}')) AND l.place BETWEEN first AND last
        UNION ALL
        -- A pending row's place is usually its sketch's id. But two writers of near-copies must take turns, so each locks its
        -- hashes by writing their rows at one fixed place, where the unique index makes the second wait. Those are postings too.
        SELECT l.key, l.sketch FROM lshdb.pending_postings l
        WHERE first > lock_place AND l.key = ANY (coalesce(pending, '{}')) AND l.place = lock_place
    )
    -- OFFSET keeps NOT EXISTS from becoming a join, which if planned while the table is empty reads all of it for each posting.
    SELECT * FROM packed p WHERE NOT EXISTS (SELECT FROM lshdb.removed r WHERE has_removed AND r.sketch = p.sketch OFFSET 0)
    UNION ALL
    SELECT tag | lshdb._key_of(u.key # (-kind)::bigint), u.sketch FROM unpacked u WHERE u.sketch BETWEEN first AND last
    LIMIT most;
END $$;
COMMENT ON FUNCTION lshdb._look_up IS 'Internal: the postings of some hashes, for a range of sketch ids.';

CREATE OR REPLACE FUNCTION lshdb.bucket(collection text, hash bigint) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 10 AS $$
DECLARE
    id integer := (lshdb._live(collection, NULL)).id;
BEGIN
    RETURN QUERY
    SELECT sketch FROM lshdb._look_up(id, 0, ARRAY[bucket.hash], lshdb._first_id(id), lshdb._last_id(id), NULL)
    WHERE bucket.hash - lshdb._hash_bits(bucket.hash) = lshdb._hash_tag(id);
END $$;
COMMENT ON FUNCTION lshdb.bucket IS 'The sketches that have a band hash, found through the index.';

CREATE OR REPLACE FUNCTION lshdb._sharing_bands(generation integer, rows_per_band integer, own bigint)
RETURNS TABLE (other text, shared_bands integer)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 3
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    hashes bigint[];
    hits record;
BEGIN
    SELECT lshdb._bands_of(s.signature, s.scope, rows_per_band, generation) INTO hashes FROM lshdb.sketches s WHERE s.id = own;
    SELECT array_agg(sketch ORDER BY sketch) AS sketches, array_agg(bands ORDER BY sketch) AS bands INTO hits FROM (
        SELECT sketch, count(*)::integer AS bands
        FROM lshdb._look_up(generation, 0, hashes, lshdb._first_id(generation), lshdb._last_id(generation), NULL) GROUP BY sketch
    ) AS counted;
    RETURN QUERY
    SELECT r.id, hits.bands[width_bucket(r.sketch, hits.sketches)] FROM lshdb.records r WHERE r.sketch = ANY (hits.sketches);
END $$;
COMMENT ON FUNCTION lshdb._sharing_bands IS 'Internal: the documents that share bands with a sketch, its own among them.';
