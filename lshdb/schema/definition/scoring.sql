-- Exact scores, and finding a set's best matches without the bands.
--
-- The bands find only the matches from the collection's threshold up. A search for less, for the nearest few, or by
-- containment starts at lshdb._nearest, at the end. If the collection has an index of its shingles, lshdb._probe uses
-- that. Otherwise lshdb._scan compares the set with every other.
--
-- In these functions "own" is the query's sketch. "floor" is the lowest score that is of interest. "most" is how many
-- are wanted, or NULL for all. "conditions" is a filter that one of a sketch's documents must pass.

-- "a" and "b" are sorted sets of 32-bit shingle hashes. In a very small set one collision would change the score much. So
-- such a set also has second hashes, "confirm". If both sets have them, the lower of the two scores counts.
CREATE OR REPLACE FUNCTION lshdb._score(
    a integer[], confirm_a integer[], weights_a double precision[], b integer[], confirm_b integer[], weights_b double precision[],
    by_containment boolean DEFAULT false
) RETURNS double precision
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 500 AS $$
DECLARE
    shared double precision := lshdb._overlap(a, b);
BEGIN
    IF shared = 0 THEN
        RETURN 0;
    ELSIF weights_b IS NULL AND (cardinality(confirm_b) = 0 OR cardinality(confirm_a) = 0) THEN
        RETURN shared / CASE WHEN by_containment THEN cardinality(b) ELSE cardinality(a) + cardinality(b) - shared END;
    ELSIF shared IS NULL THEN  -- A blank document has no set.
        RETURN NULL;
    ELSIF weights_b IS NULL THEN
        RETURN least(
            lshdb._score(a, '{}', NULL, b, '{}', NULL, by_containment),
            lshdb._score(confirm_a, '{}', NULL, confirm_b, '{}', NULL, by_containment)
        );
    END IF;
    -- The second hashes have no weights. So a weighted score shrinks by the share of the overlap that they do not confirm.
    RETURN lshdb._weighted_score(a, weights_a, b, weights_b, by_containment) * CASE
        WHEN cardinality(confirm_a) * cardinality(confirm_b) = 0 THEN 1
        ELSE least(lshdb._overlap(confirm_a, confirm_b) / shared, 1)
    END;
END $$;
COMMENT ON FUNCTION lshdb._score IS 'Internal: the similarity of two sketches; or by containment, the share of b that a holds.';

-- width_bucket is a binary search for a shingle's place in "a". Every sum goes from left to right, as in Python, so that
-- the two agree to the last bit.
CREATE OR REPLACE FUNCTION lshdb._weighted_score(
    a integer[], weights_a double precision[], b integer[], weights_b double precision[], by_containment boolean
) RETURNS double precision
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    shared double precision;
    whole double precision;
BEGIN
    SELECT coalesce(sum(least(weight, weights_a[width_bucket(shingle, a)])) FILTER (WHERE a[width_bucket(shingle, a)] = shingle), 0), sum(weight)
    INTO shared, whole FROM (SELECT unnest(b) AS shingle, unnest(weights_b) AS weight) AS items;
    IF NOT by_containment THEN
        whole := whole + (SELECT sum(weight) FROM (SELECT unnest(weights_a) AS weight) AS items) - shared;
    END IF;
    -- A quotient that is too small to hold would be an error.
    RETURN CASE WHEN shared = 0 THEN 0 WHEN ln(whole) - ln(shared) > 700 THEN 0 ELSE shared / whole END;
END $$;
COMMENT ON FUNCTION lshdb._weighted_score IS 'Internal: the sum of the lesser weights, over that of the greater or of b''s.';

-- For each of the "keys", by its place among them: the postings of the "reach" keys from it on, in the index of fingerprints
-- and shingles. They come as they are stored (see postings.sql), and may include removed sketches. The low "width" bits of
-- an entry, plus "base", are a sketch's id. For a shingle, the 16 bits above those are the size of that sketch's set.
CREATE OR REPLACE FUNCTION lshdb._packed_postings(generation integer, keys bigint[], reach bigint)
RETURNS TABLE (place integer, entries bigint[], base bigint, width integer)
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
#variable_conflict use_variable
DECLARE
    tag bigint := lshdb._hash_tag(generation);
BEGIN
    RETURN QUERY
    SELECT q.place, lshdb._entries_between(p.entries, q.origin, q.origin + ((reach << q.width) - 1)), q.base, q.width
    FROM (
        SELECT k.place::integer, r.base, r.width, lshdb._slot_of(r.id, k.key, r.shift) AS slot, k.key << r.width AS origin
        FROM lshdb.runs r, unnest(keys) WITH ORDINALITY AS k (key, place)
        WHERE r.generation = generation AND r.kind = 1 AND r.state = 'live' OFFSET 0
    ) AS q JOIN lshdb.postings p ON p.slot = q.slot
    WHERE p.entries[width_bucket(q.origin + ((reach << q.width) - 1), p.entries)] > q.origin;
    -- Each pending posting is packed in the same way, as an array of one. Its key is stored inverted.
    RETURN QUERY
    SELECT k.place::integer, ARRAY[((~l.key & 65535) << 40) | (l.sketch - lshdb._first_id(generation))], lshdb._first_id(generation), 40
    FROM unnest(keys) WITH ORDINALITY AS k (key, place)
    JOIN lshdb.pending_postings l ON l.key BETWEEN ~(tag | k.key | (reach - 1)) AND ~(tag | k.key) AND lshdb._generation_of(l.sketch) = generation;
END $$;
COMMENT ON FUNCTION lshdb._packed_postings IS
    'Internal: packed postings. "reach" is 1 for a fingerprint, and 65536 for a shingle in sets of every size.';

CREATE OR REPLACE FUNCTION lshdb._best_of(
    candidates bigint[], own lshdb.sketches, by_containment boolean, most bigint, conditions jsonb,
    INOUT floor double precision, INOUT ids bigint[], INOUT scores double precision[]
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    more record;
BEGIN
    SELECT array_agg(s.id) AS ids,
           array_agg(lshdb._score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights, by_containment)) AS scores
    INTO more FROM lshdb.sketches s
    WHERE s.id = ANY (candidates) AND s.scope IS NOT DISTINCT FROM own.scope AND (conditions IS NULL OR EXISTS (
        SELECT FROM lshdb.records r WHERE r.sketch = s.id AND lshdb._meets(r.metadata, r.added_at, r.updated_at, conditions)
    ));
    SELECT array_agg(id ORDER BY score DESC), array_agg(score ORDER BY score DESC) INTO ids, scores FROM (
        SELECT *, rank() OVER (ORDER BY score DESC) AS place
        FROM (SELECT DISTINCT * FROM unnest(ids || more.ids, scores || more.scores) AS f (id, score)) AS found
        WHERE score >= floor AND score > 0
    ) AS ranked
    WHERE place <= most;
    floor := greatest(floor, scores[least(most, 2147483647)]);
END $$;
COMMENT ON FUNCTION lshdb._best_of IS 'Internal: adds candidates to the best so far, and raises the floor to the last of those.';

CREATE OR REPLACE FUNCTION lshdb._first_budget() RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 1024;
COMMENT ON FUNCTION lshdb._first_budget IS 'Internal: how many postings a search for the best few reads before it has a floor.';

-- The query's shingles that any sketch has, rarest first. The four arrays have a place for each:
--
--   keys    its key in the index
--   shares  its share of the query, by count or by weight
--   rests   the share of the query from this shingle on
--   reads   the number of postings up to and including its own
CREATE OR REPLACE FUNCTION lshdb._rarest_first(
    generation integer, own lshdb.sketches,
    OUT keys bigint[], OUT shares double precision[], OUT rests double precision[], OUT reads bigint[]
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    keys := ARRAY(SELECT lshdb._shingle_key(unnest(own.shingles), own.scope));
    IF own.weights IS NULL THEN
        shares := array_fill(1::double precision / cardinality(keys), ARRAY[cardinality(keys)]);
    ELSE  -- The logarithms keep a tiny share from underflowing, which would be an error.
        shares := ARRAY(SELECT exp(greatest(ln(weight) - ln(sum(weight) OVER ()), -100)) FROM unnest(own.weights) AS weight);
    END IF;
    SELECT array_agg(key), array_agg(share), array_agg(rest), array_agg(read) INTO keys, shares, rests, reads FROM (
        SELECT keys[place] AS key, shares[place] AS share, sum(size) OVER (ORDER BY size, place) AS read,
               sum(shares[place]) OVER (ORDER BY size DESC, place DESC) AS rest
        FROM (
            SELECT place, sum(cardinality(entries)) AS size FROM lshdb._packed_postings(generation, keys, 65536) GROUP BY place
        ) AS counted
        ORDER BY size, place
    ) AS ranked;
END $$;
COMMENT ON FUNCTION lshdb._rarest_first IS 'Internal: a set''s shingles, by the number of sketches that have them.';

-- The sketches that have one of the "keys", each with an upper bound on its score, highest first. A sketch is taken to hold
-- the shares of the keys that it has, and all of "unread", which is the share of the shingles that are not among them.
CREATE OR REPLACE FUNCTION lshdb._bounded_candidates(
    generation integer, own lshdb.sketches, by_containment boolean, floor double precision,
    keys bigint[], shares double precision[], unread double precision, OUT sketches bigint[], OUT bounds double precision[]
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    own_size double precision := cardinality(own.shingles);
    slack double precision := 1e-9;  -- for rounding
BEGIN
    WITH postings AS (
        SELECT shares[place] AS share, base, width, unnest(entries) AS entry FROM lshdb._packed_postings(generation, keys, 65536)
    ), summed AS (
        -- Both "held" and "size" are in units of the query's size.
        SELECT (entry & ((1::bigint << width) - 1)) + base AS sketch, sum(share) + unread AS held,
               min((entry >> width) & 65535) / own_size AS size
        FROM postings GROUP BY 1 OFFSET 0
    ), bounded AS (
        SELECT sketch, CASE
            WHEN by_containment OR own.weights IS NOT NULL THEN held
            -- A set cannot share more than it has. Its size is known, unless it is the largest that an entry can hold.
            WHEN held > size AND size < 65535 / own_size THEN size
            ELSE held / (1 + greatest(size, held) - held)
        END AS bound
        FROM summed OFFSET 0
    )
    SELECT array_agg(sketch), array_agg(bound + slack) INTO sketches, bounds
    FROM (SELECT * FROM bounded WHERE bound >= floor - slack ORDER BY bound DESC) AS ordered;
END $$;
COMMENT ON FUNCTION lshdb._bounded_candidates IS 'Internal: the sketches that may reach a floor, judged by some shingles'' postings.';

-- This is a prefix filter. A sketch that has none of the query's rarest shingles can hold only the rest. So the postings of
-- the rarest are read, until the rest is too small to reach the floor. Only the sets then decide.
--
-- A search for the best few begins with a floor that is too low for that. So it goes in rounds. Each round but the last
-- reads a budget of postings and scores the most promising sketches, only to raise the floor.
CREATE OR REPLACE FUNCTION lshdb._probe(
    generation integer, own lshdb.sketches, by_containment boolean, floor double precision, most bigint, conditions jsonb
) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET work_mem = '64MB' AS $$
DECLARE
    query record := lshdb._rarest_first(generation, own);
    budget bigint := lshdb._first_budget();
    needed integer;  -- how many shingles must be read to miss nothing
    probed integer;  -- how many this round reads
    is_last boolean;
    candidates record;
    scored integer;
    next_scored integer;
    ids bigint[];
    scores double precision[];
BEGIN
    LOOP
        needed := (SELECT count(*) FROM unnest(query.rests) AS rest WHERE rest >= floor - 1e-9);
        EXIT WHEN needed = 0;
        is_last := most IS NULL OR query.reads[needed] <= budget OR needed = 1;
        IF is_last THEN  -- A posting costs far less than a comparison, so it reads more than it must, for tighter bounds.
            budget := 3 * query.reads[needed] + 100;
        END IF;
        probed := greatest(width_bucket(budget, query.reads), 1);
        candidates := lshdb._bounded_candidates(
            generation, own, by_containment, floor, query.keys[:probed], query.shares,
            unread => CASE WHEN is_last THEN coalesce(query.rests[probed + 1], 0) ELSE 0 END
        );
        IF most IS NULL THEN
            RETURN candidates.sketches;
        END IF;

        -- Score them in growing parts, until the next one's bound is below the floor. An early round scores one part.
        scored := 0;
        WHILE candidates.bounds[scored + 1] >= floor AND (is_last OR scored = 0) LOOP
            next_scored := least(2 * scored + most + 4, cardinality(candidates.bounds));
            SELECT * INTO floor, ids, scores
            FROM lshdb._best_of(candidates.sketches[scored + 1 : next_scored], own, by_containment, most, conditions, floor, ids, scores);
            scored := next_scored;
        END LOOP;
        EXIT WHEN is_last;
        budget := 8 * greatest(budget, query.reads[1]);
    END LOOP;
    RETURN ids;
END $$;
COMMENT ON FUNCTION lshdb._probe IS 'Internal: through the postings of its shingles, the sketches that may be among a set''s best.';

CREATE OR REPLACE FUNCTION lshdb._scan(
    generation integer, own lshdb.sketches, by_containment boolean, floor double precision, most bigint, conditions jsonb
) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    origin bigint := lshdb._first_id(generation);
    beyond bigint := lshdb._first_id(generation + 1);
    -- Counting the overlap is quicker than scoring, and rules most sketches out.
    fewest_shared double precision := CASE WHEN own.weights IS NULL THEN greatest(floor * cardinality(own.shingles) - 1e-6, 1) ELSE 1 END;
BEGIN
    RETURN ARRAY(
        WITH scored AS MATERIALIZED (
            SELECT s.id, lshdb._score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights, by_containment) AS score
            FROM lshdb.sketches s
            WHERE s.id >= origin AND s.id < beyond AND (own.scope IS NULL OR s.scope = own.scope)
                AND lshdb._overlap(s.shingles, own.shingles) >= fewest_shared
                AND (conditions IS NULL OR EXISTS (
                    SELECT FROM lshdb.records r WHERE r.sketch = s.id AND lshdb._meets(r.metadata, r.added_at, r.updated_at, conditions)
                ))
        )
        SELECT id FROM (SELECT id, rank() OVER (ORDER BY score DESC) AS place FROM scored WHERE score >= floor AND score > 0) AS ranked
        WHERE most IS NULL OR place <= most
    );
END $$;
COMMENT ON FUNCTION lshdb._scan IS 'Internal: by comparing a set with all others, its best, with any that tie.';

CREATE OR REPLACE FUNCTION lshdb._first_sketches(generation integer, scope bigint, most bigint, conditions jsonb) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    origin bigint := lshdb._first_id(generation);
    beyond bigint := lshdb._first_id(generation + 1);
BEGIN
    RETURN ARRAY(
        SELECT s.id FROM lshdb.sketches s
        WHERE s.id >= origin AND s.id < beyond AND (scope IS NULL OR s.scope = scope) AND (conditions IS NULL OR EXISTS (
            SELECT FROM lshdb.records r WHERE r.sketch = s.id AND lshdb._meets(r.metadata, r.added_at, r.updated_at, conditions)
        ))
        ORDER BY s.id LIMIT most
    );
END $$;
COMMENT ON FUNCTION lshdb._first_sketches IS 'Internal: the oldest sketches, which fill up a list of the nearest when too few share anything.';

CREATE OR REPLACE FUNCTION lshdb._nearest(
    generation integer, own lshdb.sketches, by_containment boolean, floor double precision, most bigint, conditions jsonb
) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    ids bigint[];
BEGIN
    IF (SELECT g.containment FROM lshdb.generations g WHERE g.id = generation) THEN
        ids := coalesce(lshdb._probe(generation, own, by_containment, floor, most, conditions), '{}');
    ELSE
        ids := lshdb._scan(generation, own, by_containment, floor, most, conditions);
    END IF;
    IF floor = 0 AND cardinality(ids) < most THEN
        ids := ids || lshdb._first_sketches(generation, own.scope, most, conditions);
    END IF;
    RETURN ids;
END $$;
COMMENT ON FUNCTION lshdb._nearest IS 'Internal: sketches that hold a set''s best documents, found without bands.';
