-- Searching a collection with one query. Analysts call lshdb.search and lshdb.similar_to, at the end. Those, and Python's
-- single searches too, end in lshdb._matches, which finds the candidates and verifies them.
--
-- A "generation" is one build of a collection, and a "sketch" a distinct shingle set with its MinHash signature.
-- "confirm" holds second hashes of a very small set's shingles, since there one collision would change the score much.
-- A "scope" is the hash of the metadata values that two documents must share to match, if the collection has any.

CREATE OR REPLACE FUNCTION lshdb.estimate(a integer[], b integer[]) RETURNS double precision
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN (SELECT count(*) FILTER (WHERE x = y)::double precision / nullif(count(x = y), 0) FROM unnest(a, b) AS v (x, y));
END $$;
COMMENT ON FUNCTION lshdb.estimate IS
    'The MinHash estimate of the similarity: the share of the positions both signatures have that agree.';

CREATE OR REPLACE FUNCTION lshdb._live(
    collection text, wanted double precision,
    OUT id integer, OUT threshold double precision, OUT unit text, OUT shingle_size integer,
    OUT bands integer, OUT rows_per_band integer
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF current_setting('citus.version', true) IS NOT NULL AND to_regclass('lshdb.generations') IS NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = 'lshdb''s functions cannot run on a Citus worker, for the rows of a distributed table',
            HINT = 'Select those rows in a MATERIALIZED common table expression, or a temporary table, first.';
    END IF;
    SELECT g.id, g.threshold, g.unit, g.shingle_size, g.bands, g.rows
    INTO id, threshold, unit, shingle_size, bands, rows_per_band
    FROM lshdb.generations g WHERE g.collection = _live.collection COLLATE "C" AND g.state = 'live';
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('there is no collection %L', collection),
            HINT = 'List the collections with SELECT name FROM lshdb.collections.';
    ELSIF NOT (wanted > 0 AND wanted <= 1) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the threshold %s is out of range', wanted),
            HINT = 'Give a number above 0 and at most 1, such as 0.8.';
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._live IS 'Internal: the generation that a name opens. Checks a threshold on the way.';

CREATE OR REPLACE FUNCTION lshdb._sketch_of(generation integer, document text) RETURNS lshdb.sketches
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    wanted bigint;
    sketch lshdb.sketches;
BEGIN
    SELECT r.sketch INTO wanted FROM lshdb.records r
    WHERE r.id = document COLLATE "C" AND r.generation = _sketch_of.generation;
    IF FOUND THEN
        SELECT * INTO sketch FROM lshdb.sketches s WHERE s.id = wanted;
    END IF;
    sketch.id := wanted;
    RETURN sketch;
END $$;
COMMENT ON FUNCTION lshdb._sketch_of IS
    'Internal: a document''s sketch. A blank document''s has only an id, and an unknown one''s not even that.';

CREATE OR REPLACE FUNCTION lshdb._raise_unknown(collection text, document text) RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RAISE no_data_found USING
        MESSAGE = format('the collection %L has no document %L', collection, document),
        HINT = 'Ids are text, and case matters. Look them up in lshdb.documents.';
END $$;
COMMENT ON FUNCTION lshdb._raise_unknown IS 'Internal: the error for an unknown id.';

-- The best "most" documents that reach the threshold, pass the "conditions" and are not among "except_ids". The candidates are the
-- sketches that share one of the band "hashes"; or if those are NULL, what lshdb._nearest finds without bands.
--
-- Every single search ends here, so each statement and expression counts: PostgreSQL sets them up again in every
-- transaction. The candidates pass as an array, so that Citus asks only the shards that hold them. The settings keep the
-- plans right before any ANALYZE.
CREATE OR REPLACE FUNCTION lshdb._matches(
    generation integer, hashes bigint[], shingles integer[], confirm integer[], scope bigint, threshold double precision,
    most bigint DEFAULT NULL, conditions jsonb DEFAULT NULL, except_ids text[] DEFAULT '{}',
    weights double precision[] DEFAULT NULL, by_containment boolean DEFAULT false, token uuid DEFAULT NULL
) RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    candidates bigint[];
    has_pending boolean;
BEGIN
    -- One statement checks that the generation is live, and reads its runs. This is a shorter lshdb._look_up, which also
    -- lists removed sketches; they drop out below. Calling that function instead makes a search take 17% longer.
    -- postings.sql explains the arithmetic.
    SELECT ARRAY(
        SELECT unnest(lshdb._entries_between(p.entries, q.origin, q.origin + q.span)) - q.origin + q.base
        FROM (
            SELECT r.base, r.span, lshdb._slot_of(r.id, lshdb._key_of(r.hash), r.shift) AS slot,
                   lshdb._key_of(r.hash) << r.width AS origin
            FROM (
                SELECT r.id, r.base, r.span, r.shift, r.width, unnest(hashes) AS hash
                FROM lshdb.runs r WHERE r.generation = generation AND r.kind = 0 AND r.state = 'live'
            ) AS r OFFSET 0
        ) AS q JOIN lshdb.postings p ON p.slot = q.slot
    ), g.pending > 0 OR (
        -- A small write since the last batch may have left pending postings too.
        SELECT max(t.write_number) FROM lshdb.counter_deltas t WHERE t.generation = generation AND t.write_number > g.write_number
    ) IS NOT NULL
    INTO candidates, has_pending FROM lshdb.generations g
    WHERE g.id = generation AND g.state = 'live' AND g.token = coalesce(token, g.token);
    IF has_pending AND hashes IS NOT NULL THEN
        hashes := ARRAY(SELECT lshdb._pending_key(generation, 0, unnest(hashes)));
        candidates := candidates || ARRAY(
            SELECT l.sketch FROM lshdb.pending_postings l WHERE l.key = ANY (hashes) AND lshdb._generation_of(l.sketch) = generation
        );
    END IF;
    IF candidates IS NULL THEN  -- The generation is not live.
        RETURN NEXT;
    ELSIF hashes IS NULL AND cardinality(shingles) > 0 THEN
        candidates := lshdb._nearest(
            generation, lshdb._new_sketch(shingles, confirm, scope, weights), by_containment, threshold,
            most + cardinality(except_ids),  -- since those that are left out may be among them
            conditions
        );
    END IF;
    IF candidates <> '{}' THEN
        RETURN QUERY
        -- A match is scored twice: a subquery could keep the score, but Citus cannot join one to this LIMIT.
        SELECT d.id, lshdb._score(s.shingles, s.confirm, s.weights, shingles, confirm, weights, by_containment), d.metadata
        FROM lshdb.sketches s, LATERAL (
            SELECT r.id, r.metadata, r.ordinal FROM lshdb.records r
            WHERE r.sketch = s.id AND r.id <> ALL (except_ids COLLATE "C")
                AND lshdb._meets(r.metadata, r.added_at, r.updated_at, conditions) IS NOT FALSE
                -- This is always true, but lets Citus leave the other shards alone. For a long list it would be slow.
                AND (cardinality(candidates) > 512 OR r.sketch = ANY (candidates))
            ORDER BY r.ordinal LIMIT most
        ) AS d
        WHERE s.id = ANY (candidates) AND s.scope IS NOT DISTINCT FROM scope
            AND lshdb._score(s.shingles, s.confirm, s.weights, shingles, confirm, weights, by_containment) >= threshold
        ORDER BY 2 DESC, d.ordinal LIMIT most;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._matches IS
    'Internal: look-up and verification. NULL hashes do without bands. One row of NULLs says the generation is not live.';

CREATE OR REPLACE FUNCTION lshdb._matches_of(
    generation integer, document text, rows_per_band integer, threshold double precision,
    most bigint DEFAULT NULL, conditions jsonb DEFAULT NULL, by_containment boolean DEFAULT false, token uuid DEFAULT NULL
) RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    sketch lshdb.sketches := lshdb._sketch_of(generation, document);
    hashes bigint[] := lshdb._bands_of(sketch.signature, sketch.scope, rows_per_band, generation);
    different text[] := ARRAY(
        SELECT v.other FROM lshdb.generations g, lshdb._verdicts_on(g.collection, ARRAY[document]) AS v
        WHERE g.id = generation AND v.verdict = 'different'
    );
BEGIN
    RETURN QUERY
    SELECT * FROM lshdb._matches(
        generation, hashes, sketch.shingles, sketch.confirm, sketch.scope, threshold, most, conditions, different || document,
        sketch.weights, by_containment, token
    );
    -- An unknown id is no error here, since that would abort the transaction of a Python caller.
    IF sketch.id IS NULL AND NOT FOUND THEN
        id := document;
        RETURN NEXT;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._matches_of IS
    'Internal: matches for a stored document. NULL rows_per_band does without bands. A NULL similarity says the id is unknown.';

-- "generation" is a result of lshdb._live. "tokens" are the hashes of the query's words or items. "named" is the scope
-- as the caller has named it, such as {"tenant": 7}. Search.plan in index/search/matches.py makes the same choices.
CREATE OR REPLACE FUNCTION lshdb._search_tokens(
    generation record, tokens bigint[], threshold double precision, named jsonb, top bigint, measure text
) RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$
DECLARE
    sets record := lshdb._shingle(coalesce(tokens, '{}'), generation.shingle_size);
    scope bigint := lshdb._scope_of(generation.id, named, 'Name it, as in scope => %L.');
    by_containment boolean := measure = 'containment';
    hashes bigint[];
BEGIN
    IF scope IS NULL AND named IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the collection has no scope',
            HINT = 'Filter the rows by their metadata, or give it a scope with lshdb rebuild --scope.';
    ELSIF measure IS NULL OR measure NOT IN ('jaccard', 'containment') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('there is no measure %L', measure), HINT = 'Choose jaccard or containment.';
    ELSIF top < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('top is %s', top), HINT = 'Ask for at least one document.';
    END IF;
    threshold := CASE WHEN top IS NULL THEN coalesce(threshold, generation.threshold) ELSE 0 END;

    -- The bands find only Jaccard matches from the collection's threshold up. If those fill the top, and the bands can be
    -- relied on, nothing else need be read.
    IF NOT by_containment AND (
        threshold >= generation.threshold
        OR top IS NOT NULL AND (1 - generation.threshold ^ generation.rows_per_band) ^ generation.bands <= 0.01
    ) THEN
        hashes := lshdb._bands_of(
            lshdb._minhash(sets.shingles, generation.bands * generation.rows_per_band), scope, generation.rows_per_band, generation.id
        );
    END IF;
    IF top IS NOT NULL AND hashes IS NOT NULL THEN
        IF top = (SELECT count(*) FROM lshdb._matches(generation.id, hashes, sets.shingles, sets.confirm, scope, generation.threshold, top)) THEN
            threshold := generation.threshold;
        ELSE
            hashes := NULL;
        END IF;
    END IF;
    RETURN QUERY
    SELECT * FROM lshdb._matches(generation.id, hashes, sets.shingles, sets.confirm, scope, threshold, top, by_containment => by_containment);
END $$;
COMMENT ON FUNCTION lshdb._search_tokens IS 'Internal: sketches tokens and searches for them.';

CREATE OR REPLACE FUNCTION lshdb._rules_of(generation record, collection text) RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF generation.unit = 'code' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('the collection %L holds source code, which SQL cannot cut into tokens', collection),
            HINT = 'Use Python or the command line. To search by a stored document, use lshdb.similar_to.';
    ELSIF generation.unit NOT IN ('word', 'char') THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('the collection %L holds %ss, not text', collection, generation.unit),
            HINT = 'Pass items as text[], and bytes from Python. To search by a stored document, use lshdb.similar_to.';
    END IF;
    -- The empty object makes it a value in memory, or each use would unpack the stored one again.
    RETURN (SELECT g.rules || '{}' FROM lshdb.generations g WHERE g.id = generation.id);
END $$;
COMMENT ON FUNCTION lshdb._rules_of IS 'Internal: the word rules of a collection of text.';

CREATE OR REPLACE FUNCTION lshdb._checked_items(generation record, collection text, items text[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF generation.unit <> 'item' THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('the collection %L does not hold items', collection),
            HINT = 'Pass a text. To search by a stored document, use lshdb.similar_to.';
    ELSIF (SELECT g.weighted FROM lshdb.generations g WHERE g.id = generation.id) THEN
        RAISE feature_not_supported USING
            MESSAGE = format('the collection %L holds weighted items, which SQL cannot sketch', collection),
            HINT = 'Use Python or the command line. To search by a stored document, use lshdb.similar_to.';
    END IF;
    RETURN lshdb._item_tokens(items);
END $$;
COMMENT ON FUNCTION lshdb._checked_items IS 'Internal: the tokens of some items, if the collection holds plain items.';

CREATE OR REPLACE FUNCTION lshdb.words(collection text, content text) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    rules jsonb := lshdb._rules_of(lshdb._live(collection, NULL), collection);
BEGIN
    RETURN lshdb._without_template(lshdb._all_words(content COLLATE "default", rules), rules);
END $$;
COMMENT ON FUNCTION lshdb.words(text, text) IS 'The words of a text that count in a collection.';

CREATE OR REPLACE FUNCTION lshdb.search(
    collection text, query text, threshold double precision DEFAULT NULL, scope jsonb DEFAULT NULL,
    top bigint DEFAULT NULL, measure text DEFAULT 'jaccard'
) RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$
DECLARE
    generation record := lshdb._live(collection, threshold);
    tokens bigint[] := lshdb._text_tokens(query COLLATE "default", generation.unit, lshdb._rules_of(generation, collection));
BEGIN
    RETURN QUERY SELECT * FROM lshdb._search_tokens(generation, tokens, threshold, scope, top, measure);
END $$;
COMMENT ON FUNCTION lshdb.search(text, text, double precision, jsonb, bigint, text) IS
    'The documents similar to a text, best first. Below the collection''s threshold it does without bands.';

CREATE OR REPLACE FUNCTION lshdb.search(
    collection text, query text[], threshold double precision DEFAULT NULL, scope jsonb DEFAULT NULL,
    top bigint DEFAULT NULL, measure text DEFAULT 'jaccard'
) RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$
DECLARE
    generation record := lshdb._live(collection, threshold);
BEGIN
    RETURN QUERY
    SELECT * FROM lshdb._search_tokens(generation, lshdb._checked_items(generation, collection, query), threshold, scope, top, measure);
END $$;
COMMENT ON FUNCTION lshdb.search(text, text[], double precision, jsonb, bigint, text) IS
    'The documents similar to a set of items, best first. Below the collection''s threshold it does without bands.';

CREATE OR REPLACE FUNCTION lshdb.similar_to(collection text, document text, threshold double precision DEFAULT NULL)
RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$
DECLARE
    generation record := lshdb._live(collection, threshold);
    rows_per_band integer := CASE WHEN threshold < generation.threshold THEN NULL ELSE generation.rows_per_band END;
BEGIN
    FOR id, similarity, metadata IN
        SELECT * FROM lshdb._matches_of(generation.id, document, rows_per_band, coalesce(threshold, generation.threshold))
    LOOP
        IF similarity IS NOT NULL THEN
            RETURN NEXT;
        ELSIF id IS NOT NULL THEN
            PERFORM lshdb._raise_unknown(collection, document);
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.similar_to IS 'The other documents similar to a stored one, best first, but for those that were judged different.';
