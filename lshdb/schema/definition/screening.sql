-- The gate of a small write, which is skip_duplicates: which stored document, if any, a new text duplicates. That document is
-- its original. Of several, the one with the oldest sketch is chosen, so that a batch and a small write name the same one.
--
-- "own" is the new text's sketch, and "shared" has the collection's settings. An original must pass the "conditions", and not
-- be among the documents that were judged "different" from the new one.

-- For an edit, "before" is the stored version's sketch, and "new" has the stored ordinal. Then only an older document
-- counts, and only one that the stored version does not match. index/write/edits.py has the same rule for batches.
CREATE OR REPLACE FUNCTION lshdb._original_of(
    shared lshdb.share, new lshdb.records, own lshdb.sketches, before lshdb.sketches, candidates bigint[], conditions jsonb, different text[],
    OUT id text, OUT similarity double precision, OUT candidate bigint
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    done integer := 0;
    trying bigint[];
BEGIN
    -- The first few usually hold a match, so they are tried in growing parts. Without conditions lshdb._meets is NULL.
    WHILE done < cardinality(candidates) LOOP
        trying := candidates[done + 1 : 8 * done + 4];
        done := 8 * done + 4;
        FOR candidate, similarity IN
            SELECT s.id, lshdb._score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights) FROM lshdb.sketches s
            WHERE s.id = ANY (trying) AND s.scope IS NOT DISTINCT FROM own.scope
                AND (before.id IS NULL OR s.scope IS DISTINCT FROM before.scope
                     OR lshdb._score(s.shingles, s.confirm, s.weights, before.shingles, before.confirm, before.weights) < shared.threshold)
            ORDER BY s.id
        LOOP
            CONTINUE WHEN similarity < shared.threshold;
            SELECT r.id INTO id FROM lshdb.records r
            WHERE r.sketch = candidate AND (new.ordinal IS NULL OR r.ordinal < new.ordinal) AND r.id <> ALL (different COLLATE "C")
                AND lshdb._meets(r.metadata, r.added_at, r.updated_at, conditions) IS NOT FALSE
            ORDER BY r.ordinal LIMIT 1;
            IF FOUND THEN
                RETURN;
            END IF;
        END LOOP;
    END LOOP;
    similarity := NULL;
END $$;
COMMENT ON FUNCTION lshdb._original_of IS 'Internal: the oldest document of the first of some sorted sketches that matches.';

CREATE OR REPLACE FUNCTION lshdb._original_in_hot_buckets(
    shared lshdb.share, new lshdb.records, own lshdb.sketches, before lshdb.sketches, hashes bigint[], conditions jsonb, different text[],
    OUT id text, OUT similarity double precision
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    first bigint := lshdb._first_id(shared.id);
    last bigint := lshdb._last_id(shared.id);
    most bigint := lshdb._hot_bucket_size();
    sample bigint[];
    original record;
BEGIN
    -- Look at a sample of the buckets' members. It usually holds a match, and then only older sketches are left to look at.
    -- The samples grow until one is all that is left.
    LOOP
        sample := ARRAY(SELECT sketch FROM lshdb._look_up(shared.id, 0, hashes, first, last, most));
        original := lshdb._original_of(
            shared, new, own, before, ARRAY(SELECT DISTINCT s FROM unnest(sample) AS s WHERE s <> own.id ORDER BY 1),
            conditions, different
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
COMMENT ON FUNCTION lshdb._original_in_hot_buckets IS 'Internal: original_of, for the members of buckets that may be too large to read.';
