-- People's verdicts on pairs of documents: "same", or "different".
--
-- A pair that was judged different is left out where pairs are read, and neither document is dropped or refused for the other.
-- The clusters know nothing of verdicts.
--
-- A verdict is about two texts, and has a digest of each. Whoever stores another text under one of its ids deletes it. So if
-- both ids are stored, their verdict holds, and a reader need not look at the texts. Removing a document leaves its verdicts, in
-- case it comes back as it was. "lshdb vacuum" deletes those.
--
-- Python and SQL hash a text differently (see writing.sql). A verdict has SQL's digest if the text is stored, and otherwise the
-- one that the document has. A writer offers every digest that it can make of its text.

CREATE OR REPLACE FUNCTION lshdb._content_digest(digest uuid) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN substr(uuid_send(digest), 1, 8);
COMMENT ON FUNCTION lshdb._content_digest IS 'Internal: the half of a document''s digest that stands for its content.';

CREATE OR REPLACE FUNCTION lshdb._pair_key(a text, b text) RETURNS uuid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN encode(substr(sha256(convert_to(ARRAY[least(a COLLATE "C", b), greatest(a COLLATE "C", b)]::text, 'UTF8')), 1, 16), 'hex')::uuid;
COMMENT ON FUNCTION lshdb._pair_key IS 'Internal: a hash of two ids, which is the same in either order.';

-- The planner inlines this function, and so reads one index for each half.
CREATE OR REPLACE FUNCTION lshdb._verdicts_on(collection text, ids text[])
RETURNS TABLE (id text, digest bytea, other text, verdict text, pair uuid)
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    -- The empty string keeps the planner from reading all of the collection's verdicts through the primary key.
    SELECT v.id_a, v.digest_a, v.id_b, v.verdict, v.pair FROM lshdb.verdicts v
    WHERE v.id_a = ANY (ids COLLATE "C") AND v.collection || '' = _verdicts_on.collection COLLATE "C"
    UNION ALL
    SELECT v.id_b, v.digest_b, v.id_a, v.verdict, v.pair FROM lshdb.verdicts v
    WHERE v.id_b = ANY (ids COLLATE "C") AND v.collection || '' = _verdicts_on.collection COLLATE "C"
$$;
COMMENT ON FUNCTION lshdb._verdicts_on IS 'Internal: the verdicts on some documents, each with the digest of that document''s text.';

CREATE OR REPLACE FUNCTION lshdb._lapse_verdicts(collection text, id text, digests bytea[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    DELETE FROM lshdb.verdicts v WHERE v.collection = _lapse_verdicts.collection COLLATE "C" AND v.pair = ANY (ARRAY(
        SELECT own.pair FROM lshdb._verdicts_on(_lapse_verdicts.collection, ARRAY[_lapse_verdicts.id]) AS own WHERE own.digest <> ALL (digests)
    ));
END $$;
COMMENT ON FUNCTION lshdb._lapse_verdicts IS 'Internal: an id now has the text with these digests. Deletes the verdicts on any other.';

-- A review is a small write (see README.md). It locks the ids, so no text changes between reading its digest and the commit.
--
-- The arrays have a place for each pair, and no pair comes twice. A NULL verdict withdraws the stored one. The result has the
-- ids that are not stored, and then nothing is changed. Otherwise it has the pairs whose verdict was withdrawn.
CREATE OR REPLACE FUNCTION lshdb._review(
    name text, firsts text[], seconds text[], verdicts text[], OUT unknown text[], OUT withdrawn_firsts text[], OUT withdrawn_seconds text[]
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    shared lshdb.share;
    locks integer;
    judged text[] := ARRAY(
        SELECT DISTINCT unnest(ARRAY[a, b]) COLLATE "C" FROM unnest(firsts, seconds, verdicts) AS given (a, b, verdict) WHERE verdict IS NOT NULL
    );
    digests jsonb;
BEGIN
    WHILE shared.id IS NULL LOOP  -- Again, if a rebuild has just replaced the generation.
        shared := lshdb._share_collection((lshdb._live(name, NULL)).id, NULL, NULL, is_review => true);
    END LOOP;
    locks := lshdb._lock_hashes(shared.id, ARRAY(SELECT lshdb._id_hash(unnest(judged))));
    PERFORM lshdb._add_deltas(shared, pending => locks);

    SELECT coalesce(jsonb_object_agg(id, encode(digest, 'hex')), '{}') INTO digests FROM (
        SELECT r.id, coalesce(substr(sha256(coalesce(convert_to(r.text, 'UTF8'), r.data)), 1, 8), lshdb._content_digest(r.digest)) AS digest
        FROM lshdb.records r WHERE r.id = ANY (judged COLLATE "C") AND r.generation = shared.id OFFSET 0
    ) AS stored;
    unknown := ARRAY(SELECT id FROM unnest(judged) AS id WHERE NOT digests ? id);
    IF unknown <> '{}' THEN
        RETURN;
    END IF;

    WITH deleted AS (
        DELETE FROM lshdb.verdicts v WHERE v.collection = name COLLATE "C" AND v.pair = ANY (ARRAY(
            SELECT lshdb._pair_key(a, b) FROM unnest(firsts, seconds, verdicts) AS given (a, b, verdict) WHERE verdict IS NULL
        ))
        RETURNING v.id_a, v.id_b
    )
    SELECT coalesce(array_agg(id_a), '{}'), coalesce(array_agg(id_b), '{}') INTO withdrawn_firsts, withdrawn_seconds FROM deleted;

    INSERT INTO lshdb.verdicts AS v (collection, pair, id_a, id_b, verdict, digest_a, digest_b, reviewed_by, reviewed_at)
    SELECT name, lshdb._pair_key(a, b), a, b, verdict, decode(digests ->> a, 'hex'), decode(digests ->> b, 'hex'),
           -- Not current_user, which inside a SECURITY DEFINER function is that function's owner.
           coalesce(nullif(current_setting('role'), 'none'), session_user), now()
    FROM unnest(firsts, seconds, verdicts) AS given (first, second, verdict),
         least(first COLLATE "C", second) AS a, greatest(first COLLATE "C", second) AS b
    WHERE verdict IS NOT NULL
    -- A verdict that is given again keeps its author and its time.
    ON CONFLICT (collection, pair) DO UPDATE
    SET verdict = excluded.verdict, reviewed_by = excluded.reviewed_by, reviewed_at = excluded.reviewed_at WHERE v.verdict <> excluded.verdict;
END $$;
COMMENT ON FUNCTION lshdb._review IS 'Internal: stores and withdraws verdicts, all or none.';

CREATE OR REPLACE FUNCTION lshdb.review(collection text, id_a anycompatible, id_b anycompatible, verdict text) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    plain text := nullif(lower(btrim(verdict) COLLATE "C"), '');
    unknown text[];
BEGIN
    PERFORM lshdb._require_writer();
    IF plain NOT IN ('same', 'different') THEN
        PERFORM lshdb._refuse(format('there is no verdict %L', verdict), 'Give same or different, or NULL for none.');
    ELSIF (id_a::text <> id_b::text) IS NOT TRUE THEN
        PERFORM lshdb._refuse(format('%L and %L are not two documents', id_a, id_b), 'Give the two ids of a pair.');
    END IF;
    unknown := (lshdb._review(collection, ARRAY[id_a::text], ARRAY[id_b::text], ARRAY[plain])).unknown;
    IF unknown <> '{}' THEN
        PERFORM lshdb._raise_unknown(collection, unknown[1]);
    END IF;
END $$;
COMMENT ON FUNCTION lshdb.review IS 'Stores a verdict on a pair, in the caller''s transaction: same, different, or NULL for none.';
