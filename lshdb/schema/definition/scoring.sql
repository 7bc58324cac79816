-- Exact scores, and finding the best without bands: through the postings of every shingle, or by a scan.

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
    ELSIF shared IS NULL THEN
        RETURN NULL;
    ELSIF weights_b IS NULL THEN
        RETURN least(lshdb._score(a, '{}', NULL, b, '{}', NULL, by_containment), lshdb._score(confirm_a, '{}', NULL, confirm_b, '{}', NULL, by_containment));
    END IF;
    RETURN lshdb._weighted_score(a, weights_a, b, weights_b, by_containment)
        * CASE WHEN cardinality(confirm_a) * cardinality(confirm_b) = 0 THEN 1 ELSE least(lshdb._overlap(confirm_a, confirm_b) / shared, 1) END;
END $$;
COMMENT ON FUNCTION lshdb._score IS 'Internal: the similarity of two sketches; or by containment, the share of b that a holds.';

-- Every sum goes from left to right, as in Python, so that the two agree to the last bit.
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
    RETURN QUERY
    SELECT k.place::integer, ARRAY[((~l.key & 65535) << 40) | (l.sketch & 1099511627775)], lshdb._first_id(generation), 40
    FROM unnest(keys) WITH ORDINALITY AS k (key, place)
    JOIN lshdb.pending_postings l ON l.key BETWEEN ~(tag | k.key | (reach - 1)) AND ~(tag | k.key) AND lshdb._generation_of(l.sketch) = generation;
END $$;
COMMENT ON FUNCTION lshdb._packed_postings IS
    'Internal: packed postings of kind 1, also removed ones. reach is 1 for a fingerprint, and 65536 for all keys of a shingle.';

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

-- A sketch that has none of the rarest shingles can hold only the rest. So those are read until the rest cannot reach
-- the floor, which is the threshold or the last of the best so far. A few more are read if they are short, since a
-- posting costs far less than a comparison. What the postings give is an upper bound, and only the sets decide.
CREATE OR REPLACE FUNCTION lshdb._probe(
    generation integer, own lshdb.sketches, by_containment boolean, floor double precision, most bigint, conditions jsonb
) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET work_mem = '64MB' AS $$
DECLARE
    keys bigint[] := ARRAY(SELECT lshdb._shingle_key(unnest(own.shingles), own.scope));
    shares double precision[] := array_fill(1::double precision / cardinality(keys), ARRAY[cardinality(keys)]);
    rests double precision[];  -- of the query, from each key on
    reads bigint[];  -- postings, up to each key
    budget bigint := lshdb._first_budget();
    needed integer;
    probed integer;
    is_last boolean;
    found record;
    done integer;
    ids bigint[];
    scores double precision[];
BEGIN
    IF own.weights IS NOT NULL THEN
        shares := ARRAY(SELECT exp(greatest(ln(weight) - ln(sum(weight) OVER ()), -100)) FROM unnest(own.weights) AS weight);
    END IF;
    SELECT array_agg(key), array_agg(share), array_agg(rest), array_agg(read) INTO keys, shares, rests, reads FROM (
        SELECT keys[place] AS key, shares[place] AS share, sum(size) OVER (ORDER BY size, place) AS read,
               sum(shares[place]) OVER (ORDER BY size DESC, place DESC) AS rest
        FROM (SELECT place, sum(cardinality(entries)) AS size FROM lshdb._packed_postings(generation, keys, 65536) GROUP BY place) AS counted
        ORDER BY size, place
    ) AS ranked;
    LOOP
        needed := (SELECT count(*) FROM unnest(rests) AS rest WHERE rest >= floor - 1e-9);
        EXIT WHEN needed = 0;
        is_last := most IS NULL OR reads[needed] <= budget OR needed = 1;
        probed := greatest(width_bucket(CASE WHEN is_last THEN 3 * reads[needed] + 100 ELSE budget END, reads), 1);
        SELECT array_agg(sketch) AS sketches, array_agg(bound) AS bounds INTO found FROM (
            SELECT sketch, bound + 1e-9 AS bound FROM (
                SELECT sketch, CASE WHEN by_containment OR own.weights IS NOT NULL THEN held
                                    WHEN held > size AND size < 65535::double precision / cardinality(own.shingles) THEN size
                                    ELSE held / (1 + greatest(size, held) - held) END AS bound
                FROM (
                    SELECT (entry & ((1::bigint << width) - 1)) + base AS sketch,
                           sum(share) + CASE WHEN is_last THEN coalesce(rests[probed + 1], 0) ELSE 0 END AS held,
                           min((entry >> width) & 65535)::double precision / cardinality(own.shingles) AS size
                    FROM (
                        SELECT shares[place] AS share, base, width, unnest(entries) AS entry
                        FROM lshdb._packed_postings(generation, keys[:probed], 65536)
                    ) AS postings
                    GROUP BY 1 OFFSET 0
                ) AS summed OFFSET 0
            ) AS bounded
            WHERE bound >= floor - 1e-9 ORDER BY 2 DESC
        ) AS ordered;
        IF most IS NULL THEN
            RETURN found.sketches;
        END IF;
        done := 0;
        WHILE found.bounds[done + 1] >= floor AND (is_last OR done = 0) LOOP
            needed := least(2 * done + most + 4, cardinality(found.bounds));
            SELECT * INTO floor, ids, scores
            FROM lshdb._best_of(found.sketches[done + 1 : needed], own, by_containment, most, conditions, floor, ids, scores);
            done := needed;
        END LOOP;
        EXIT WHEN is_last;
        budget := 8 * greatest(budget, reads[1]);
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
BEGIN
    RETURN ARRAY(
        WITH scored AS MATERIALIZED (
            SELECT s.id, lshdb._score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights, by_containment) AS score
            FROM lshdb.sketches s
            WHERE s.id >= origin AND s.id < beyond AND (own.scope IS NULL OR s.scope = own.scope)
                AND lshdb._overlap(s.shingles, own.shingles) >= CASE WHEN own.weights IS NULL THEN greatest(floor * cardinality(own.shingles) - 1e-6, 1) ELSE 1 END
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
COMMENT ON FUNCTION lshdb._first_sketches IS 'Internal: those that fill a list of the nearest up, when too few share anything.';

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
