-- Adding or replacing one document, as a small write. lshdb.add in SQL ends here, and so does Python's add of a few.
-- Start at lshdb._write, at the end, which calls the other functions in turn. README.md, beside this file, says what
-- a small write waits for and why.
--
-- In these functions "own" is the new text's sketch. Its "hashes" are those of its bands, and then that of its whole
-- set. "keys" are the same hashes in the form in which lshdb.pending_postings has them.

-- A document's digest has 8 bytes for its content and 8 for its metadata. Python hashes with XXH3 and SQL with SHA-256, so
-- two digests of one document may differ. Python therefore also sends SQL's hash of the content, as "content_digest".
-- A digest of zeros marks a damaged document, which any write replaces.
CREATE OR REPLACE FUNCTION lshdb._is_unchanged(old lshdb.records, new lshdb.records, content_digest bytea) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN old.digest <> '00000000-0000-0000-0000-000000000000' AND (
    old.digest = new.digest OR old.metadata::text = new.metadata::text
    AND (lshdb._content_digest(old.digest) IN (lshdb._content_digest(new.digest), content_digest) OR old.text = new.text)
);
COMMENT ON FUNCTION lshdb._is_unchanged IS 'Internal: SQL and Python make different digests, so it is not enough to compare those.';

-- This is lshdb._look_up, less what a write does not need: a removed sketch may be listed, since it matches nothing.
-- Calling that function instead makes a small write take 14% longer.
-- A sketch is listed once for each hash that it shares. The list is cut off at the size of a hot bucket.
CREATE OR REPLACE FUNCTION lshdb._sketches_nearby(shared lshdb.share, own_id bigint, keys bigint[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(
        SELECT l.sketch FROM lshdb.pending_postings l
        WHERE l.key = ANY (keys) AND l.sketch <> own_id AND lshdb._generation_of(l.sketch) = shared.id
        UNION ALL
        SELECT unnest(lshdb._entries_between(p.entries, q.origin, q.origin + q.span)) - q.origin + q.base
        FROM (
            SELECT r.base, r.span, lshdb._slot_of(r.id, r.key, r.shift) AS slot, r.key << r.width AS origin FROM (
                SELECT r.id, r.base, r.span, r.shift, r.width, lshdb._hash_bits(unnest(keys[:shared.bands])) AS key
                FROM lshdb.runs r WHERE r.generation = shared.id AND r.kind = 0 AND r.state = 'live'
            ) AS r OFFSET 0
        ) AS q JOIN lshdb.postings p ON p.slot = q.slot
        LIMIT lshdb._hot_bucket_size()
    );
END $$;
COMMENT ON FUNCTION lshdb._sketches_nearby IS 'Internal: the other sketches that share a hash with a new one.';

CREATE OR REPLACE FUNCTION lshdb._equal_sketch(own lshdb.sketches, candidates bigint[]) RETURNS bigint
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN (
        SELECT min(s.id) FROM lshdb.sketches s
        WHERE s.id = ANY (candidates)
            AND s.signature = own.signature
            AND s.shingles = own.shingles
            AND s.confirm = own.confirm
            AND s.fingerprints IS NOT DISTINCT FROM own.fingerprints
            AND s.scope IS NOT DISTINCT FROM own.scope
            AND s.weights IS NOT DISTINCT FROM own.weights
    );
END $$;
COMMENT ON FUNCTION lshdb._equal_sketch IS 'Internal: the stored sketch that equals a new one, which its document then shares; or NULL.';

CREATE OR REPLACE FUNCTION lshdb._find_original(
    shared lshdb.share, new lshdb.records, old lshdb.records, own lshdb.sketches, hashes bigint[], nearby bigint[],
    may_be_hot boolean, conditions jsonb, different text[], OUT id text, OUT similarity double precision
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    before lshdb.sketches;  -- the sketch of the stored version
    original record;
BEGIN
    new.ordinal := old.ordinal;  -- only an older document can refuse an edit
    IF old.id IS NOT NULL THEN
        SELECT * INTO before FROM lshdb.sketches s WHERE s.id = old.sketch;
    END IF;
    IF may_be_hot THEN
        original := lshdb._original_in_hot_buckets(shared, new, own, before, hashes[:shared.bands], conditions, different);
        id := original.id;
        similarity := original.similarity;
    ELSE
        original := lshdb._original_of(shared, new, own, before, nearby, conditions, different);
        id := original.id;
        similarity := original.similarity;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._find_original IS 'Internal: the stored document for which the gate refuses a write; or NULLs.';

-- "others" has one matching sketch for each cluster that the new one joins, and "labels" has those clusters' labels,
-- after the new sketch's own.
-- If the new sketch makes a cluster of two, "closeness" is the similarity that the cluster's row keeps.
CREATE OR REPLACE FUNCTION lshdb._find_links(
    shared lshdb.share, own lshdb.sketches, hashes bigint[], nearby bigint[], may_be_hot boolean, matches_nothing boolean,
    OUT others bigint[], OUT labels bigint[], OUT closeness double precision
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    others := '{}';
    labels := '{}';
    IF may_be_hot AND NOT matches_nothing THEN
        SELECT l.others, l.labels INTO others, labels
        FROM lshdb._link_through_hot_buckets(shared, own, hashes[:shared.bands], others, labels) AS l;
    ELSIF NOT matches_nothing THEN
        SELECT * INTO others, labels FROM lshdb._link_to(shared, own, nearby, others, labels);
    END IF;
    IF may_be_hot THEN
        PERFORM lshdb._enter_hot_buckets(shared.id, own.id, hashes[:shared.bands], labels);
    END IF;
    -- A sketch that is in no cluster is its own label.
    IF cardinality(others) = 1 AND others = labels THEN
        SELECT lshdb._score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights) INTO closeness
        FROM lshdb.sketches s WHERE s.id = others[1];
    END IF;
    IF others <> '{}' THEN
        labels := own.id || labels;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._find_links IS 'Internal: locks the clusters that a new sketch joins, and counts it into its hot buckets.';

CREATE OR REPLACE FUNCTION lshdb._post_remaining(
    shared lshdb.share, own lshdb.sketches, hashes bigint[], keys bigint[], has_posted_some boolean
) RETURNS void LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    posted bigint[] := '{}';
BEGIN
    IF has_posted_some THEN
        posted := ARRAY(
            SELECT l.key FROM lshdb.pending_postings l
            WHERE l.key = ANY (keys) AND l.place = lshdb._first_id(shared.id) AND l.sketch = own.id
        );
    END IF;
    INSERT INTO lshdb.pending_postings (key, place, sketch)
    SELECT key, own.id, own.id FROM unnest(lshdb._pending_keys(shared.id, hashes, own, shared.containment)) AS key
    WHERE key <> ALL (posted);
END $$;
COMMENT ON FUNCTION lshdb._post_remaining IS 'Internal: stores those of a new sketch''s postings that its locks'' rows do not hold.';

CREATE OR REPLACE FUNCTION lshdb._update_in_place(new lshdb.records) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    UPDATE lshdb.records r
    SET updated_at = new.updated_at, size = new.size, digest = new.digest, metadata = new.metadata, text = new.text, data = new.data
    WHERE r.id = new.id AND r.generation = new.generation AND r.sketch = new.sketch;
END $$;
COMMENT ON FUNCTION lshdb._update_in_place IS 'Internal: replaces a document whose sketch stays, and so its postings and its cluster.';

-- "originals" has the conditions of a filter. If it is given, the write is refused for a matching document that
-- passes them. "effort" limits the comparisons that splitting the replaced document's cluster may take.
--
-- The settings keep the plans right before any ANALYZE, here and in the functions that this calls. Each statement costs
-- more than the work that it does. So the usual write, of a new document that is like no other, skips most steps.
CREATE OR REPLACE FUNCTION lshdb._write(
    revision text, token uuid, new lshdb.records, content_digest bytea, own lshdb.sketches, hashes bigint[], originals jsonb,
    effort text DEFAULT '', OUT status text, OUT duplicate_of text, OUT similarity double precision, OUT needs_flush boolean
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    shared lshdb.share := lshdb._share_collection(new.generation, revision, token);
    blank bigint := lshdb._first_id(new.generation);
    digests bytea[] := array_remove(ARRAY[lshdb._content_digest(new.digest), content_digest], NULL);  -- of the new text
    different text[] := '{}';  -- the ids that the new text was judged different from
    old lshdb.records;
    keys bigint[];
    posted integer := 0;  -- how many of its locks' rows it has offered its postings to
    nearby bigint[];
    is_alone boolean;  -- whether no other sketch shares a hash with it
    may_be_hot boolean;  -- whether one of its buckets is hot, or may become so
    others bigint[] := '{}';
    labels bigint[];
    closeness double precision;
    departure record;
BEGIN
    IF shared.id IS NULL THEN
        RETURN;
    END IF;

    -- Lock the id, and then the hashes of both versions. A new document posts its hashes in the same step.
    old := lshdb._lock_document(shared, new.id);
    own.id := blank + shared.next_serial + shared.writes_since;
    FOR place IN 1 .. cardinality(hashes) LOOP
        keys[place] := lshdb._pending_key(shared.id, 0, hashes[place]);
    END LOOP;
    IF old.id IS NULL THEN
        posted := lshdb._lock_keys(blank, keys, own.id);
    ELSIF lshdb._is_unchanged(old, new, content_digest) THEN
        status := 'unchanged';
        needs_flush := lshdb._add_deltas(shared, pending => 1);
        RETURN;
    ELSE
        PERFORM lshdb._lock_hashes(shared.id, hashes || lshdb._hashes_of(shared, old.sketch), shared.bands + 1);
    END IF;

    -- Find out whether its sketch is stored already, and whether the gate refuses it.
    nearby := lshdb._sketches_nearby(shared, own.id, keys);
    is_alone := cardinality(nearby) = 0;
    new.sketch := CASE WHEN keys IS NULL THEN blank ELSE own.id END;
    IF NOT is_alone THEN
        may_be_hot := cardinality(nearby) >= lshdb._hot_bucket_size()
            OR EXISTS (SELECT FROM lshdb.hot_buckets c WHERE c.hash = ANY (hashes) AND c.generation = shared.id);
        IF may_be_hot THEN  -- the list may be cut off, so an equal sketch is looked for by the hash of the whole set
            nearby := lshdb._sketches_in(shared.id, hashes[shared.bands + 1:], blank, lshdb._last_id(shared.id));
        ELSE
            nearby := ARRAY(SELECT DISTINCT unnest(nearby) ORDER BY 1);
        END IF;
        new.sketch := coalesce(lshdb._equal_sketch(own, nearby), own.id);
        IF originals IS NOT NULL AND new.sketch IS DISTINCT FROM old.sketch THEN
            different := ARRAY(
                SELECT v.other FROM lshdb._verdicts_on(shared.collection, ARRAY[new.id]) AS v
                WHERE v.verdict = 'different' AND v.digest = ANY (digests)
            );
            SELECT * INTO duplicate_of, similarity
            FROM lshdb._find_original(shared, new, old, own, hashes, nearby, may_be_hot, originals, different);
        END IF;
        IF posted > 0 AND (duplicate_of IS NOT NULL OR new.sketch <> own.id) THEN  -- its own sketch will not be stored
            UPDATE lshdb.pending_postings l SET sketch = NULL WHERE l.key = ANY (keys) AND l.place = blank AND l.sketch = own.id;
        END IF;
        IF duplicate_of IS NOT NULL THEN
            status := 'duplicate';
            needs_flush := lshdb._add_deltas(shared, pending => cardinality(hashes) + 1);
            RETURN;
        END IF;
    END IF;

    -- Take the place of the stored version.
    new.ordinal := coalesce(old.ordinal, shared.next_ordinal + shared.writes_since);
    new.updated_at := now();
    new.added_at := coalesce(old.added_at, new.updated_at);
    status := CASE WHEN old.id IS NULL THEN 'added' ELSE 'updated' END;
    IF shared.successor IS NOT NULL THEN
        PERFORM lshdb._tell_rebuild(shared.successor, ARRAY[new.id]);
    END IF;
    IF lshdb._content_digest(old.digest) IS DISTINCT FROM digests[1] AND EXISTS (SELECT FROM lshdb._verdicts_on(shared.collection, ARRAY[new.id])) THEN
        PERFORM lshdb._lapse_verdicts(shared.collection, new.id, digests);
    END IF;
    IF new.sketch = old.sketch THEN
        PERFORM lshdb._update_in_place(new);
        needs_flush := lshdb._add_deltas(shared, pending => cardinality(hashes) + 1);
        RETURN;
    ELSIF old.id IS NOT NULL THEN
        PERFORM set_config('lshdb.effort', effort, true);
        departure := lshdb._delete_document(shared, old);
        needs_flush := departure.needs_flush;
    END IF;

    -- Store its sketch, unless it shares a stored one or is blank.
    IF new.sketch = own.id THEN
        IF NOT is_alone THEN
            SELECT * INTO others, labels, closeness FROM lshdb._find_links(
                shared, own, hashes, nearby, may_be_hot,
                -- A new document that has passed a gate without conditions, and with no verdict's help.
                matches_nothing => originals IS NOT DISTINCT FROM '[]' AND old.id IS NULL AND different = '{}'
            );
        END IF;
        INSERT INTO lshdb.sketches VALUES (own.*);
        IF NOT is_alone OR posted < cardinality(hashes) OR shared.containment THEN
            PERFORM lshdb._post_remaining(shared, own, hashes, keys, has_posted_some => posted > 0);
        END IF;
    ELSIF new.sketch <> blank THEN
        labels := (lshdb._lock_clusters(shared.id, ARRAY[new.sketch])).labels;
        IF old.id IS NOT NULL THEN
            PERFORM lshdb._lower_ordinals(ARRAY[new.sketch], ARRAY[new.ordinal]);
        END IF;
    END IF;

    -- Join the clusters, and store the document.
    IF cardinality(labels) > 0 THEN
        PERFORM lshdb._join_clusters(
            labels => labels,
            roots => array_fill(own.id, ARRAY[cardinality(labels)]),  -- they all become one cluster
            -- The document arrives under the first label, which is that of its sketch.
            arrivals => '{1}',
            ordinals => ARRAY[new.ordinal],
            names => ARRAY[new.id],
            similarities => ARRAY[closeness],
            link_from => array_fill(own.id, ARRAY[cardinality(others)]),
            link_to => others
        );
    END IF;
    IF old.id IS NOT NULL THEN
        PERFORM lshdb._pass_keys(departure.remnants);
    END IF;
    INSERT INTO lshdb.records VALUES (new.*);
    needs_flush := lshdb._add_deltas(
        shared, documents => 1, sketches => (new.sketch = own.id)::integer,
        pending => cardinality(hashes) + 1 + coalesce(cardinality(own.fingerprints), 0)
            + cardinality(own.shingles) * shared.containment::integer
    ) OR needs_flush;
END $$;
COMMENT ON FUNCTION lshdb._write IS
    'Internal: adds or replaces a document that has been sketched. A NULL status says that lshdb._share_collection refused it.';
