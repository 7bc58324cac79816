-- Small writes: one document at a time, from SQL or from Python. locking.sql says what they wait for.

CREATE OR REPLACE FUNCTION lshdb.drop_sketches(
    generation integer, rows_per_band integer, packed_serial bigint, suspects bigint[], OUT gone bigint[], OUT packed integer
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
DECLARE
    origin bigint := generation::bigint << 40;
    first_loose bigint := origin + packed_serial;
    tag bigint := (generation & 32767)::bigint << 48;
    has_crowds boolean := EXISTS (
        SELECT FROM lshdb.crowds c WHERE c.hash BETWEEN tag AND tag + 281474976710655 AND c.generation = generation
    );
    containment boolean;
    loose record;
    hashes bigint[];
BEGIN
    gone := ARRAY(
        SELECT s.id FROM lshdb.sketches s
        WHERE s.id = ANY (suspects) AND NOT EXISTS (SELECT FROM lshdb.records r WHERE r.sketch = s.id) ORDER BY 1
    );
    packed := width_bucket(first_loose - 1, gone);
    IF packed > 0 THEN
        INSERT INTO lshdb.removed SELECT unnest(gone[:packed]);
    END IF;
    IF packed < cardinality(gone) THEN
        containment := (SELECT g.containment FROM lshdb.generations g WHERE g.id = generation);
        SELECT array_agg(k.key) AS keys, array_agg(k.id) AS sketches INTO loose FROM (
            -- Not the row itself, which on Citus has its shard's type.
            SELECT (own).id, unnest(lshdb.loose_keys(generation, lshdb.sketch_hashes(own, rows_per_band, generation), own, containment)) AS key
            FROM (SELECT ROW(s.*)::lshdb.sketches AS own FROM lshdb.sketches s WHERE s.id = ANY (gone[packed + 1:]) OFFSET 0) AS stored
        ) AS k;
        -- A lock's row stays, as a witness for older snapshots.
        UPDATE lshdb.loose_postings l SET sketch = NULL FROM unnest(loose.keys, loose.sketches) AS g (key, sketch)
        WHERE l.key = g.key AND l.place = origin AND l.sketch = g.sketch;
        DELETE FROM lshdb.loose_postings l USING unnest(loose.keys, loose.sketches) AS g (key, sketch)
        WHERE l.key = g.key AND l.place = g.sketch;
    END IF;
    IF has_crowds AND gone <> '{}' THEN
        hashes := ARRAY(
            SELECT DISTINCT unnest(lshdb.bands_of(s.signature, s.scope, rows_per_band, generation)) FROM lshdb.sketches s WHERE s.id = ANY (gone)
        );
        PERFORM lshdb.leave_crowds(generation, hashes, gone);
    END IF;
    IF gone <> '{}' THEN
        DELETE FROM lshdb.sketches s WHERE s.id = ANY (gone);
    END IF;
END $$;
COMMENT ON FUNCTION lshdb.drop_sketches IS
    'Internal: deletes those that no document uses, with their postings. Returns them sorted, and how many were in runs.';

CREATE OR REPLACE FUNCTION lshdb.hashes_of(shared lshdb.share, sketch bigint) RETURNS bigint[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    stored lshdb.sketches;
BEGIN
    SELECT * INTO stored FROM lshdb.sketches s WHERE s.id = sketch;
    RETURN CASE WHEN FOUND THEN lshdb.sketch_hashes(stored, shared.rows, shared.id) END;
END $$;
COMMENT ON FUNCTION lshdb.hashes_of IS 'Internal: sketch_hashes of a stored sketch.';

CREATE OR REPLACE FUNCTION lshdb.id_hash(id text) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN hashtextextended(id COLLATE "C", 0);
COMMENT ON FUNCTION lshdb.id_hash IS 'Internal: the hash by which an id is locked.';

CREATE OR REPLACE FUNCTION lshdb.lock_document(shared lshdb.share, id text) RETURNS lshdb.records
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    stored lshdb.records;
    locked integer := lshdb.lock_keys(shared.id::bigint << 40, ARRAY[lshdb.loose_key(shared.id, 0, lshdb.id_hash(id))], NULL);
BEGIN
    SELECT * INTO stored FROM lshdb.records r WHERE r.id = lock_document.id COLLATE "C" AND r.generation = shared.id;
    RETURN stored;
END $$;
COMMENT ON FUNCTION lshdb.lock_document IS 'Internal: locks an id, and returns its document or NULLs.';

CREATE OR REPLACE FUNCTION lshdb.lock_ahead(revision text, token uuid, generation integer, ids text[], hashes bigint[]) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    shared lshdb.share := lshdb.share_collection(generation, revision, token);
    sketch bigint;
BEGIN
    IF shared.id IS NOT NULL THEN
        PERFORM lshdb.lock_hashes(generation, ARRAY(SELECT lshdb.id_hash(unnest(ids))));
        FOR sketch IN SELECT r.sketch FROM lshdb.records r WHERE r.id = ANY (ids COLLATE "C") AND r.generation = generation LOOP
            hashes := hashes || lshdb.hashes_of(shared, sketch);
        END LOOP;
        PERFORM lshdb.lock_hashes(generation, hashes, shared.bands + 1), lshdb.tally(shared, 0, 0, cardinality(hashes), 0);
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION lshdb.lock_ahead IS 'Internal: before several writes, takes their locks in one order, against deadlocks.';

CREATE OR REPLACE FUNCTION lshdb.tell_rebuild(successor integer, ids text[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE AS $$
BEGIN
    INSERT INTO lshdb.rebuild_queue (generation, key) SELECT successor, unnest(ids) ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION lshdb.tell_rebuild IS 'Internal: if a collection is being rebuilt, these documents must be copied again.';

CREATE OR REPLACE FUNCTION lshdb.delete_document(shared lshdb.share, old lshdb.records) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    key bigint := old.sketch;
    dropped record;
    ends bigint[];
    loose bigint[];
BEGIN
    IF old.sketch <> shared.id::bigint << 40 THEN
        key := (lshdb.lock_clusters(shared.id, ARRAY[old.sketch])).keys[1];
    END IF;
    DELETE FROM lshdb.records r WHERE r.id = old.id AND r.generation = shared.id AND r.sketch = old.sketch;
    dropped := lshdb.drop_sketches(shared.id, shared.rows, shared.packed_serial, ARRAY[old.sketch]);
    IF key <> old.sketch THEN
        IF dropped.gone <> '{}' THEN
            ends := ARRAY(SELECT neighbour FROM lshdb.cut_links(dropped.gone) ORDER BY 1);
        END IF;
        loose := lshdb.leave_clusters(
            ARRAY[key], ARRAY[old.ordinal], CASE WHEN cardinality(ends) > 1 AND NOT lshdb.bridge(shared, ends) THEN ARRAY[key] END
        );
        IF loose <> '{}' THEN
            PERFORM lshdb.relink(shared, loose);
        END IF;
    END IF;
    RETURN lshdb.tally(shared, -1, -cardinality(dropped.gone), shared.bands + 3, dropped.packed);
END $$;
COMMENT ON FUNCTION lshdb.delete_document IS 'Internal: for a document whose id and bands are locked. True if packing is due.';

-- For an edit, "before" is the stored version's sketch, and "new" has the stored ordinal. Then only an older document
-- counts, and only one that the stored version does not match. index/write/edits.py has the same rule for batches.
CREATE OR REPLACE FUNCTION lshdb.original_of(
    shared lshdb.share, new lshdb.records, own lshdb.sketches, before lshdb.sketches, candidates bigint[], conditions jsonb,
    OUT id text, OUT similarity double precision, OUT candidate bigint
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    done integer := 0;
    trying bigint[];
BEGIN
    WHILE done < cardinality(candidates) LOOP
        trying := candidates[done + 1 : 8 * done + 4];
        done := 8 * done + 4;
        FOR candidate, similarity IN
            SELECT s.id, lshdb.score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights) FROM lshdb.sketches s
            WHERE s.id = ANY (trying) AND s.scope IS NOT DISTINCT FROM own.scope
                AND (before.id IS NULL OR s.scope IS DISTINCT FROM before.scope
                     OR lshdb.score(s.shingles, s.confirm, s.weights, before.shingles, before.confirm, before.weights) < shared.threshold)
            ORDER BY s.id
        LOOP
            CONTINUE WHEN similarity < shared.threshold;
            SELECT r.id INTO id FROM lshdb.records r
            WHERE r.sketch = candidate AND (new.ordinal IS NULL OR r.ordinal < new.ordinal)
                AND lshdb.meets(r.metadata, r.added_at, r.updated_at, conditions) IS NOT FALSE
            ORDER BY r.ordinal LIMIT 1;
            IF FOUND THEN
                RETURN;
            END IF;
        END LOOP;
    END LOOP;
    similarity := NULL;
END $$;
COMMENT ON FUNCTION lshdb.original_of IS 'Internal: the oldest document of the first of some sorted sketches that matches.';

CREATE OR REPLACE FUNCTION lshdb.original_in_crowds(
    shared lshdb.share, new lshdb.records, own lshdb.sketches, before lshdb.sketches, hashes bigint[], conditions jsonb,
    OUT id text, OUT similarity double precision
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    first bigint := shared.id::bigint << 40;
    last bigint := first + (1::bigint << 40) - 1;
    most bigint := lshdb.crowd_size();
    sample bigint[];
    original record;
BEGIN
    -- A sample usually holds a match, and then only older sketches are left to look at.
    LOOP
        sample := ARRAY(SELECT sketch FROM lshdb.look_up(shared.id, 0, hashes, first, last, most));
        original := lshdb.original_of(
            shared, new, own, before, ARRAY(SELECT DISTINCT s FROM unnest(sample) AS s WHERE s <> own.id ORDER BY 1), conditions
        );
        IF original.id IS NOT NULL THEN
            id := original.id;
            similarity := original.similarity;
            last := original.candidate - 1;
        END IF;
        EXIT WHEN cardinality(sample) < most;
        most := most * CASE WHEN original.id IS NULL THEN 16 ELSE 2 END;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.original_in_crowds IS 'Internal: original_of, for the members of buckets that may be too large to read.';

CREATE OR REPLACE FUNCTION lshdb.is_unchanged(old lshdb.records, new lshdb.records, content_digest bytea) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN old.digest <> '00000000-0000-0000-0000-000000000000' AND (
    old.digest = new.digest OR old.metadata::text = new.metadata::text
    AND (substr(uuid_send(old.digest), 1, 8) IN (substr(uuid_send(new.digest), 1, 8), content_digest) OR old.text = new.text)
);
COMMENT ON FUNCTION lshdb.is_unchanged IS 'Internal: SQL and Python make different digests, so it is not enough to compare those.';

-- With originals, the conditions of a filter, a document that matches a stored one which passes them is refused.
--
-- The settings keep the plans right before any ANALYZE. The usual write, of a new document that is like no other,
-- runs few statements: each costs more than the work that it does.
CREATE OR REPLACE FUNCTION lshdb.write(
    revision text, token uuid, new lshdb.records, content_digest bytea, own lshdb.sketches, hashes bigint[], originals jsonb,
    effort text DEFAULT '', OUT status text, OUT duplicate_of text, OUT similarity double precision, OUT needs_packing boolean
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    shared lshdb.share := lshdb.share_collection(new.generation, revision, token);
    origin bigint := new.generation::bigint << 40;
    old lshdb.records;
    before lshdb.sketches;  -- the sketch of the stored version
    posted integer;  -- how many of its hashes' locks it has taken with its sketch
    loose bigint[];  -- the keys of its hashes
    nearby bigint[];
    is_alone boolean;  -- whether no other sketch shares a hash with it
    is_busy boolean;  -- whether its buckets hold enough sketches that one may be a crowd
    others bigint[];
    keys bigint[];
    closeness double precision;  -- to a sole match that is in no cluster yet
BEGIN
    IF shared.id IS NULL THEN
        RETURN;
    END IF;
    old := lshdb.lock_document(shared, new.id);
    own.id := origin + shared.next_serial + shared.ticks_since;
    FOR place IN 1 .. cardinality(hashes) LOOP
        loose[place] := lshdb.loose_key(shared.id, 0, hashes[place]);
    END LOOP;
    IF old.id IS NULL THEN
        posted := lshdb.lock_keys(origin, loose, own.id);
    ELSIF lshdb.is_unchanged(old, new, content_digest) THEN
        status := 'unchanged';
        needs_packing := lshdb.tally(shared, 0, 0, 1, 0);
        RETURN;
    ELSE
        PERFORM lshdb.lock_hashes(shared.id, hashes || lshdb.hashes_of(shared, old.sketch), shared.bands + 1);
        posted := 0;
    END IF;
    -- lshdb.look_up, less what this does not need: a removed sketch matches nothing.
    nearby := ARRAY(
        SELECT l.sketch FROM lshdb.loose_postings l
        WHERE l.key = ANY (loose) AND l.sketch <> own.id AND l.sketch >> 40 = shared.id
        UNION ALL
        SELECT unnest(lshdb.entries_between(p.entries, q.origin, q.origin + q.span)) - q.origin + q.base
        FROM (
            SELECT r.base, r.span, (r.id << 28) | (r.key >> r.shift) AS slot, r.key << r.width AS origin FROM (
                SELECT r.id, r.base, r.span, r.shift, r.width, unnest(loose[:shared.bands]) & 281474976710655 AS key
                FROM lshdb.runs r WHERE r.generation = shared.id AND r.kind = 0 AND r.state = 'live'
            ) AS r OFFSET 0
        ) AS q JOIN lshdb.postings p ON p.slot = q.slot
        LIMIT lshdb.crowd_size()
    );
    is_alone := cardinality(nearby) = 0;
    new.sketch := CASE WHEN loose IS NULL THEN origin ELSE own.id END;

    -- Is the set stored already, and is the document a duplicate?
    IF NOT is_alone THEN
        is_busy := cardinality(nearby) >= lshdb.crowd_size() / 2;
        nearby := CASE WHEN is_busy THEN lshdb.sketches_in(shared.id, hashes[shared.bands + 1:], origin, origin + (1::bigint << 40) - 1)
                       ELSE ARRAY(SELECT DISTINCT unnest(nearby) ORDER BY 1) END;
        SELECT coalesce(min(s.id), own.id) INTO new.sketch FROM lshdb.sketches s
        WHERE s.id = ANY (nearby) AND s.signature = own.signature AND s.shingles = own.shingles
            AND s.confirm = own.confirm AND s.fingerprints IS NOT DISTINCT FROM own.fingerprints AND s.scope IS NOT DISTINCT FROM own.scope
            AND s.weights IS NOT DISTINCT FROM own.weights;
        IF originals IS NOT NULL AND new.sketch IS DISTINCT FROM old.sketch THEN
            IF old.id IS NOT NULL THEN
                new.ordinal := old.ordinal;
                SELECT * INTO before FROM lshdb.sketches s WHERE s.id = old.sketch;
            END IF;
            IF is_busy THEN
                SELECT o.id, o.similarity INTO duplicate_of, similarity
                FROM lshdb.original_in_crowds(shared, new, own, before, hashes[:shared.bands], originals) AS o;
            ELSE
                SELECT o.id, o.similarity INTO duplicate_of, similarity
                FROM lshdb.original_of(shared, new, own, before, nearby, originals) AS o;
            END IF;
        END IF;
        IF posted > 0 AND (duplicate_of IS NOT NULL OR new.sketch <> own.id) THEN
            UPDATE lshdb.loose_postings l SET sketch = NULL WHERE l.key = ANY (loose) AND l.place = origin AND l.sketch = own.id;
        END IF;
        IF duplicate_of IS NOT NULL THEN
            status := 'duplicate';
            needs_packing := lshdb.tally(shared, 0, 0, cardinality(hashes) + 1, 0);
            RETURN;
        END IF;
    END IF;

    new.ordinal := coalesce(old.ordinal, shared.next_ordinal + shared.ticks_since);
    new.updated_at := now();
    new.added_at := coalesce(old.added_at, new.updated_at);
    IF shared.successor IS NOT NULL THEN
        PERFORM lshdb.tell_rebuild(shared.successor, ARRAY[new.id]);
    END IF;
    IF old.id IS NULL THEN
        status := 'added';
    ELSE
        status := 'updated';
        IF new.sketch = old.sketch THEN
            UPDATE lshdb.records r
            SET updated_at = new.updated_at, size = new.size, digest = new.digest, metadata = new.metadata, text = new.text, data = new.data
            WHERE r.id = old.id AND r.generation = shared.id AND r.sketch = old.sketch;
            needs_packing := lshdb.tally(shared, 0, 0, cardinality(hashes) + 1, 0);
            RETURN;
        END IF;
        effort := set_config('lshdb.effort', effort, true);
        needs_packing := lshdb.delete_document(shared, old);
    END IF;

    -- Link it, and store it.
    IF new.sketch = own.id THEN
        IF NOT is_alone THEN
            others := '{}';
            keys := '{}';
            IF originals = '[]' AND old.id IS NULL THEN
                NULL;  -- a new document that has passed such a gate matches nothing
            ELSIF is_busy THEN
                SELECT l.others, l.keys INTO others, keys FROM lshdb.link_through_crowds(shared, own, hashes[:shared.bands], others, keys) AS l;
            ELSE
                SELECT * INTO others, keys FROM lshdb.link_to(shared, own, nearby, others, keys);
            END IF;
            IF is_busy THEN
                PERFORM lshdb.enter_crowds(shared.id, own.id, hashes[:shared.bands], keys);
            END IF;
            IF cardinality(others) = 1 AND others = keys THEN
                SELECT lshdb.score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights) INTO closeness
                FROM lshdb.sketches s WHERE s.id = others[1];
            END IF;
            keys := CASE WHEN others = '{}' THEN keys ELSE own.id || keys END;
        END IF;
        INSERT INTO lshdb.sketches VALUES (own.*);
        IF NOT is_alone OR posted < cardinality(hashes) OR shared.containment THEN
            -- The postings that no lock's row holds.
            loose := CASE WHEN posted = 0 THEN '{}' ELSE ARRAY(
                SELECT l.key FROM lshdb.loose_postings l WHERE l.key = ANY (loose) AND l.place = origin AND l.sketch = own.id
            ) END;
            INSERT INTO lshdb.loose_postings (key, place, sketch)
            SELECT key, own.id, own.id FROM unnest(lshdb.loose_keys(shared.id, hashes, own, shared.containment)) AS key
            WHERE key <> ALL (loose);
        END IF;
    ELSIF new.sketch <> origin THEN
        keys := (lshdb.lock_clusters(shared.id, ARRAY[new.sketch])).keys;
    END IF;
    IF cardinality(keys) > 0 THEN
        PERFORM lshdb.join_clusters(
            keys, array_fill(own.id, ARRAY[cardinality(keys)]), '{1}', ARRAY[new.ordinal], ARRAY[new.id], ARRAY[closeness],
            array_fill(own.id, ARRAY[coalesce(cardinality(others), 0)]), coalesce(others, '{}')
        );
    END IF;
    INSERT INTO lshdb.records VALUES (new.*);
    needs_packing := lshdb.tally(
        shared, 1, (new.sketch = own.id)::integer,
        cardinality(hashes) + coalesce(cardinality(own.fingerprints), 0) + cardinality(own.shingles) * shared.containment::integer + 1, 0
    ) OR needs_packing;
END $$;
COMMENT ON FUNCTION lshdb.write IS
    'Internal: adds or replaces a document that has been sketched. A NULL status says that its generation is not live.';

CREATE OR REPLACE FUNCTION lshdb.erase(
    revision text, token uuid, generation integer, id text, effort text DEFAULT '', OUT was_there boolean, OUT needs_packing boolean
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    shared lshdb.share := lshdb.share_collection(generation, revision, token);
    old lshdb.records;
BEGIN
    IF shared.id IS NULL THEN
        RETURN;
    END IF;
    old := lshdb.lock_document(shared, id);
    was_there := old.id IS NOT NULL;
    IF was_there THEN
        PERFORM lshdb.lock_hashes(generation, lshdb.hashes_of(shared, old.sketch), shared.bands + 1),
                lshdb.tell_rebuild(shared.successor, ARRAY[id]), set_config('lshdb.effort', effort, true);
        needs_packing := lshdb.delete_document(shared, old);
    ELSE
        needs_packing := lshdb.tally(shared, 0, 0, 1, 0);
    END IF;
END $$;
COMMENT ON FUNCTION lshdb.erase IS 'Internal: removes a document. NULL says that the generation is not live.';
