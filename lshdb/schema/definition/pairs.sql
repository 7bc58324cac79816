-- For analysts: the similarity of two texts or two stored documents, and every pair of similar documents.
--
-- Copies of a text share one "sketch", which is its shingle set and signature. So pairs are found between sketches, and then
-- spelled out for their documents. index/search/all_pairs.py does the same for Python, where it can stream.

CREATE OR REPLACE FUNCTION lshdb.compare(a text, b text) RETURNS double precision
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    first record := lshdb._shingle(lshdb._text_tokens(a COLLATE "default", 'word'), 3);
    second record := lshdb._shingle(lshdb._text_tokens(b COLLATE "default", 'word'), 3);
BEGIN
    RETURN lshdb._score(first.shingles, first.confirm, NULL, second.shingles, second.confirm, NULL);
END $$;
COMMENT ON FUNCTION lshdb.compare IS 'The Jaccard similarity of two texts, under the default settings.';

CREATE OR REPLACE FUNCTION lshdb.similarity(collection text, id_a text, id_b text) RETURNS double precision
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    generation record := lshdb._live(collection, NULL);
    a lshdb.sketches := lshdb._sketch_of(generation.id, id_a);
    b lshdb.sketches := lshdb._sketch_of(generation.id, id_b);
BEGIN
    IF a.id IS NULL OR b.id IS NULL THEN
        PERFORM lshdb._raise_unknown(collection, CASE WHEN a.id IS NULL THEN id_a ELSE id_b END);
    END IF;
    RETURN coalesce(lshdb._score(a.shingles, a.confirm, a.weights, b.shingles, b.confirm, b.weights), 0);
END $$;
COMMENT ON FUNCTION lshdb.similarity IS 'The exact Jaccard similarity of two stored documents.';

CREATE OR REPLACE FUNCTION lshdb._check_comparable(ours lshdb.generations, theirs lshdb.generations) RETURNS void
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF ours.id = theirs.id THEN
        RAISE invalid_parameter_value USING MESSAGE = 'against names the collection itself', HINT = 'Leave it out.';
    ELSIF (ours.unit, ours.shingle_size, ours.rules, ours.template, ours.language, ours.scope, ours.weighted)
        IS DISTINCT FROM (theirs.unit, theirs.shingle_size, theirs.rules, theirs.template, theirs.language, theirs.scope, theirs.weighted)
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%L and %L differ in unit, weights, shingle size, word rules or scope', ours.collection, theirs.collection),
            HINT = 'Align them with lshdb rebuild.';
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._check_comparable IS 'Internal: refuses two generations whose shingle sets cannot be compared.';

-- One collection is read, and each of its sketches is searched for in the other, which is "probed".
CREATE OR REPLACE FUNCTION lshdb._pairs_between(our_id integer, their_id integer, threshold double precision)
RETURNS TABLE (id_a text, id_b text, similarity double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
#variable_conflict use_variable
DECLARE
    ours lshdb.generations := (SELECT g FROM lshdb.generations g WHERE g.id = our_id);
    theirs lshdb.generations := (SELECT g FROM lshdb.generations g WHERE g.id = their_id);
    reads_theirs boolean;
    probed lshdb.generations;
    first_read bigint;
    last_read bigint;
    length integer;  -- of the probed collection's signatures
    own record;
    signature integer[];
    hashes bigint[];
BEGIN
    PERFORM lshdb._check_comparable(ours, theirs);
    IF ours.weighted AND ours.bands * ours.rows <> theirs.bands * theirs.rows THEN
        -- SQL can shorten a weighted signature, but cannot make one.
        reads_theirs := theirs.bands * theirs.rows > ours.bands * ours.rows;
    ELSIF threshold < theirs.threshold OR threshold < ours.threshold THEN
        reads_theirs := threshold < theirs.threshold;  -- Only the other's bands serve.
    ELSE
        reads_theirs := (SELECT c.documents FROM lshdb.collections c WHERE c.name = theirs.collection)
            < (SELECT c.documents FROM lshdb.collections c WHERE c.name = ours.collection);
    END IF;
    probed := CASE WHEN reads_theirs THEN ours ELSE theirs END;
    first_read := lshdb._first_id(CASE WHEN reads_theirs THEN their_id ELSE our_id END);
    last_read := lshdb._last_id(CASE WHEN reads_theirs THEN their_id ELSE our_id END);
    length := probed.bands * probed.rows;

    FOR own IN
        SELECT s.signature, s.shingles, s.confirm, s.scope, s.weights, ARRAY(SELECT r.id FROM lshdb.records r WHERE r.sketch = s.id) AS ids
        FROM lshdb.sketches s WHERE s.id >= first_read AND s.id <= last_read
    LOOP
        IF threshold >= probed.threshold THEN  -- Otherwise the hashes stay NULL, and the search does without bands.
            signature := CASE WHEN cardinality(own.signature) >= length THEN own.signature[:length] ELSE lshdb._minhash(own.shingles, length) END;
            hashes := lshdb._bands_of(signature, own.scope, probed.rows, probed.id);
        END IF;
        RETURN QUERY
        SELECT CASE WHEN reads_theirs THEN m.id ELSE key END, CASE WHEN reads_theirs THEN key ELSE m.id END, m.similarity
        FROM lshdb._matches(probed.id, hashes, own.shingles, own.confirm, own.scope, threshold, weights => own.weights) AS m,
             unnest(own.ids) AS key;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb._pairs_between IS 'Internal: the pairs of a document of one generation and one of another.';

CREATE OR REPLACE FUNCTION lshdb.pairs(collection text, threshold double precision DEFAULT NULL, against text DEFAULT NULL)
RETURNS TABLE (id_a text, id_b text, similarity double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET jit = off SET work_mem = '64MB' SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    generation record := lshdb._live(collection, threshold);
    other record := lshdb._live(coalesce(against, collection), NULL);
    origin bigint := lshdb._first_id(generation.id);
    beyond bigint := lshdb._first_id(generation.id + 1);
    width integer := generation.rows_per_band;
    bands integer := generation.bands;
BEGIN
    threshold := coalesce(threshold, generation.threshold);
    IF threshold < least(generation.threshold, other.threshold) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the bands of %L find only pairs from %s up', collection, least(generation.threshold, other.threshold)),
            HINT = 'Use lshdb pairs --exact, or lower the threshold with lshdb rebuild.';
    ELSIF against IS NOT NULL THEN
        RETURN QUERY SELECT * FROM lshdb._pairs_between(generation.id, other.id, threshold);
        RETURN;
    END IF;
    -- Every pair lies inside a cluster, so nothing else is read. Within each, the sketches that agree on a band are scored.
    -- Copies share a sketch, and their pairs are added apart.
    RETURN QUERY
    WITH clustered AS MATERIALIZED (
        SELECT m.sketch, m.cluster, s.signature, s.shingles, s.confirm, s.weights
        FROM lshdb.members m JOIN lshdb.sketches s ON s.id = m.sketch
        WHERE m.sketch >= origin AND m.sketch < beyond
    ), owners AS MATERIALIZED (
        SELECT r.sketch, r.ordinal, r.id
        FROM lshdb.members m JOIN lshdb.records r ON r.sketch = m.sketch
        WHERE m.sketch >= origin AND m.sketch < beyond
    ), buckets AS (
        SELECT array_agg(c.sketch) AS sketches
        FROM clustered c, generate_series(0, bands - 1) AS band
        GROUP BY c.cluster, band, array_send(c.signature[band * width + 1 : (band + 1) * width])
        HAVING count(*) > 1
    ), candidates AS (
        SELECT DISTINCT a, b FROM (SELECT DISTINCT sketches FROM buckets) AS d, unnest(sketches) AS a, unnest(sketches) AS b
        WHERE a < b
    ), scored AS MATERIALIZED (
        SELECT a, b, lshdb._score(x.shingles, x.confirm, x.weights, y.shingles, y.confirm, y.weights) AS score
        FROM candidates JOIN clustered x ON x.sketch = a JOIN clustered y ON y.sketch = b
    ), matched (older, newer, score) AS (
        SELECT CASE WHEN x.ordinal < y.ordinal THEN x.id ELSE y.id END,
               CASE WHEN x.ordinal < y.ordinal THEN y.id ELSE x.id END, score
        FROM scored JOIN owners x ON x.sketch = a JOIN owners y ON y.sketch = b
        WHERE score >= threshold
        UNION ALL
        SELECT x.id, y.id, 1 FROM owners x JOIN owners y ON y.sketch = x.sketch AND y.ordinal > x.ordinal
    ), different AS MATERIALIZED (
        SELECT v.id_a, v.id_b FROM lshdb.verdicts v WHERE v.collection = pairs.collection COLLATE "C" AND v.verdict = 'different'
    )
    -- PostgreSQL makes a full join only by hashing or merging. With stale statistics it might otherwise loop over both sides.
    SELECT m.older, m.newer, m.score
    FROM matched m FULL JOIN different d ON d.id_a = least(m.older, m.newer) AND d.id_b = greatest(m.older, m.newer)
    WHERE d.id_a IS NULL;
END $$;
COMMENT ON FUNCTION lshdb.pairs IS
    'Each pair at or above the threshold that was not judged different, once. id_a is the older document. With against, id_a is from this collection and id_b from that one.';
