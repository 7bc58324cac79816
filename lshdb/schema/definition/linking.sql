-- Finding one sketch's links. index/clusters/ does the same for a batch, and a property test holds the two equal.
-- index/crowds.py explains crowds, their delegates and their outsiders.

CREATE OR REPLACE FUNCTION lshdb.crowd_size() RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 256;
COMMENT ON FUNCTION lshdb.crowd_size IS 'Internal: a bucket with more sketches is a crowd, until it has fewer than half as many.';

CREATE OR REPLACE FUNCTION lshdb.spend(effort bigint) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    remaining bigint := nullif(current_setting('lshdb.effort', true), '')::bigint - effort;
BEGIN
    IF remaining < 0 THEN
        RAISE SQLSTATE 'LS002' USING MESSAGE = 'this write is quicker as a batch';
    END IF;
    PERFORM set_config('lshdb.effort', remaining::text, true);
END $$;
COMMENT ON FUNCTION lshdb.spend IS 'Internal: gives up after the number of comparisons in lshdb.effort, if that is set.';

CREATE OR REPLACE FUNCTION lshdb.link_to(
    shared lshdb.share, own lshdb.sketches, candidates bigint[], INOUT others bigint[], INOUT keys bigint[]
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    step integer := 1;
    trying bigint[];
    joined record;
BEGIN
    -- One match is enough for a cluster, so a few of each are tried at a time. Its other members are passed over
    -- only once it is locked, and can no longer split.
    WHILE candidates <> '{}' LOOP
        SELECT array_agg(sketch) FILTER (WHERE rank <= step), array_agg(sketch) FILTER (WHERE rank > step)
        INTO trying, candidates FROM (
            SELECT sketch, row_number() OVER (PARTITION BY key ORDER BY sketch) AS rank
            FROM lshdb.cluster_keys(candidates) WHERE key <> ALL (keys)
        ) AS ranked;
        EXIT WHEN trying IS NULL;
        trying := ARRAY(
            SELECT s.id FROM lshdb.sketches s
            WHERE s.id = ANY (trying) AND s.scope IS NOT DISTINCT FROM own.scope
                AND lshdb.score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights) >= shared.threshold
        );
        IF trying <> '{}' THEN
            joined := lshdb.lock_clusters(shared.id, trying);
            others := others || joined.members;
            keys := keys || joined.keys;
        END IF;
        step := least(8 * step, 1 << 24);
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.link_to IS
    'Internal: locks the clusters that a sketch matches among some candidates. Adds a match, and the key, of each.';

CREATE OR REPLACE FUNCTION lshdb.sketches_in(generation integer, hashes bigint[], first bigint, last bigint) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT sketch FROM lshdb.look_up(generation, 0, hashes, first, last, NULL) ORDER BY 1);
END $$;
COMMENT ON FUNCTION lshdb.sketches_in IS 'Internal: the sketches of some buckets, within a range of ids.';

CREATE OR REPLACE FUNCTION lshdb.windows(shared lshdb.share) RETURNS TABLE (first bigint, last bigint)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    origin bigint := shared.id::bigint << 40;
BEGIN
    last := origin - 1;
    WHILE last < origin + shared.next_serial + shared.ticks_since LOOP
        first := last + 1;
        last := first + greatest(lshdb.crowd_size(), 15 * (first - origin));
        last := CASE WHEN last < origin + shared.next_serial + shared.ticks_since THEN last ELSE origin + (1::bigint << 40) - 1 END;
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.windows IS 'Internal: growing ranges of sketch ids, in which to read a crowd oldest first.';

CREATE OR REPLACE FUNCTION lshdb.unsettled(generation integer, hashes bigint[], keys bigint[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
#variable_conflict use_variable
DECLARE
    crowds record;
    joined bigint[];
BEGIN
    SELECT array_agg(c.hash) AS hashes, array_agg(c.delegate) AS delegates INTO crowds
    FROM lshdb.crowds c WHERE c.hash = ANY (hashes) AND c.generation = generation;
    joined := ARRAY(SELECT sketch FROM lshdb.cluster_keys(coalesce(crowds.delegates, '{}')) WHERE key = ANY (keys));
    RETURN ARRAY(SELECT hash FROM unnest(crowds.hashes, crowds.delegates) AS c (hash, delegate) WHERE (delegate = ANY (joined)) IS NOT TRUE);
END $$;
COMMENT ON FUNCTION lshdb.unsettled IS 'Internal: the crowds among some buckets that have no delegate in these clusters.';

CREATE OR REPLACE FUNCTION lshdb.link_through_crowds(
    shared lshdb.share, own lshdb.sketches, hashes bigint[], INOUT others bigint[], INOUT keys bigint[], OUT compared bigint
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    crowded bigint[];
    candidates bigint[];
    part record;
BEGIN
    SELECT coalesce(array_agg(c.hash), '{}'), array_agg(c.delegate) FILTER (WHERE c.delegate IS NOT NULL) INTO crowded, candidates
    FROM lshdb.crowds c WHERE c.hash = ANY (hashes) AND c.generation = shared.id;
    candidates := candidates || lshdb.sketches_in(
        shared.id, ARRAY(SELECT hash FROM unnest(hashes) AS hash WHERE hash <> ALL (crowded)),
        shared.id::bigint << 40, ((shared.id + 1)::bigint << 40) - 1
    );
    SELECT * INTO others, keys FROM lshdb.link_to(shared, own, candidates, others, keys);
    compared := cardinality(candidates);
    IF crowded = '{}' THEN
        RETURN;
    END IF;
    FOR part IN SELECT * FROM lshdb.windows(shared) LOOP
        crowded := lshdb.unsettled(shared.id, crowded, keys);
        EXIT WHEN crowded = '{}';
        candidates := lshdb.sketches_in(shared.id, crowded, part.first, part.last);
        SELECT * INTO others, keys FROM lshdb.link_to(shared, own, candidates, others, keys);
        compared := compared + cardinality(candidates);
    END LOOP;
    -- Last, since a split adds to them until the delegate's cluster is locked.
    candidates := ARRAY(SELECT unnest(c.outsiders) FROM lshdb.crowds c WHERE c.hash = ANY (hashes) AND c.generation = shared.id);
    SELECT * INTO others, keys FROM lshdb.link_to(shared, own, candidates, others, keys);
END $$;
COMMENT ON FUNCTION lshdb.link_through_crowds IS 'Internal: link_to, for the members of some buckets, which may be crowded.';

CREATE OR REPLACE FUNCTION lshdb.add_outsider(generation integer, hashes bigint[], sketch bigint) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
BEGIN
    UPDATE lshdb.crowds c SET (delegate, outsiders) = (
        SELECT CASE WHEN has_room THEN c.delegate END, CASE WHEN has_room THEN c.outsiders || sketch ELSE '{}' END
        FROM (SELECT c.delegate <> sketch AND cardinality(c.outsiders) < lshdb.crowd_size() AS has_room) AS room
    )
    WHERE c.hash = ANY (hashes) AND c.generation = generation AND c.delegate IS NOT NULL AND sketch <> ALL (c.outsiders);
END $$;
COMMENT ON FUNCTION lshdb.add_outsider IS 'Internal: a sketch of these crowds may lie outside their delegate''s cluster.';

CREATE OR REPLACE FUNCTION lshdb.enter_crowds(generation integer, own bigint, hashes bigint[], keys bigint[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_column
DECLARE
    origin bigint := generation::bigint << 40;
    members record;
    strangers bigint[];
BEGIN
    PERFORM lshdb.add_outsider(generation, lshdb.unsettled(generation, hashes, keys), own);
    -- A crowd without a delegate may get this sketch for one, but not if it has matched nothing.
    hashes := ARRAY(
        SELECT unnest(hashes) EXCEPT SELECT hash FROM lshdb.crowds
        WHERE hash = ANY (hashes) AND generation = enter_crowds.generation AND (delegate IS NOT NULL OR keys = '{}')
    );
    SELECT array_agg(hash) AS hashes, array_agg(sketch) AS sketches INTO members FROM (
        SELECT *, count(*) OVER (PARTITION BY hash) AS size
        FROM lshdb.look_up(generation, 0, hashes, origin, origin + (1::bigint << 40) - 1, NULL) WHERE sketch <> own
    ) AS found
    WHERE size >= lshdb.crowd_size();
    IF members.hashes IS NOT NULL THEN
        strangers := ARRAY(SELECT sketch FROM lshdb.cluster_keys(members.sketches) WHERE key <> ALL (keys));
        INSERT INTO lshdb.crowds (hash, generation, delegate, outsiders)
        SELECT hash, enter_crowds.generation, CASE WHEN are_few THEN own END, CASE WHEN are_few THEN outsiders ELSE '{}' END FROM (
            SELECT hash, coalesce(array_agg(sketch) FILTER (WHERE sketch IN (SELECT unnest(strangers))), '{}') AS outsiders
            FROM unnest(members.hashes, members.sketches) AS m (hash, sketch) GROUP BY hash
        ) AS summed, LATERAL (SELECT cardinality(outsiders) <= lshdb.crowd_size() AS are_few) AS few
        ON CONFLICT (hash, generation) DO UPDATE SET delegate = excluded.delegate, outsiders = excluded.outsiders;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb.enter_crowds IS 'Internal: counts a new sketch, which joins these keys, into its buckets'' crowds.';

CREATE OR REPLACE FUNCTION lshdb.leave_crowds(generation integer, hashes bigint[], sketches bigint[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
DECLARE
    origin bigint := generation::bigint << 40;
    fewest integer := lshdb.crowd_size() / 2;
BEGIN
    DELETE FROM lshdb.crowds c WHERE c.hash = ANY (hashes) AND c.generation = generation AND fewest > (
        SELECT count(*) FROM lshdb.look_up(generation, 0, ARRAY[c.hash], origin, origin + (1::bigint << 40) - 1, fewest)
    );
    UPDATE lshdb.crowds c
    SET delegate = CASE WHEN c.delegate <> ALL (sketches) THEN c.delegate END,
        outsiders = ARRAY(SELECT o FROM unnest(c.outsiders) AS o WHERE c.delegate <> ALL (sketches) AND o <> ALL (sketches))
    WHERE c.hash = ANY (hashes) AND c.generation = generation AND (c.outsiders || c.delegate) && sketches;
END $$;
COMMENT ON FUNCTION lshdb.leave_crowds IS 'Internal: these sketches have left these buckets.';

CREATE OR REPLACE FUNCTION lshdb.bridge(shared lshdb.share, ends bigint[]) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    reached bigint[] := ends[:1];
    own lshdb.sketches;
    hashes bigint[];
    matched bigint[];
BEGIN
    ends := ends[2:];
    WHILE ends <> '{}' AND reached <> '{}' LOOP
        PERFORM lshdb.spend(cardinality(ends));
        SELECT * INTO own FROM lshdb.sketches s WHERE s.id = reached[1];
        hashes := lshdb.bands_of(own.signature, own.scope, shared.rows, shared.id);
        matched := ARRAY(
            SELECT s.id FROM lshdb.sketches s
            WHERE s.id = ANY (ends) AND lshdb.score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights) >= shared.threshold
                AND lshdb.bands_of(s.signature, s.scope, shared.rows, shared.id) && hashes
        );
        INSERT INTO lshdb.links SELECT unnest(matched), own.id;
        reached := reached[2:] || matched;
        ends := ARRAY(SELECT unnest(ends) EXCEPT SELECT unnest(matched));
    END LOOP;
    RETURN ends = '{}';
END $$;
COMMENT ON FUNCTION lshdb.bridge IS 'Internal: links the neighbours of a removed sketch to each other. True if that joins them all.';

CREATE OR REPLACE FUNCTION lshdb.relink(shared lshdb.share, loose bigint[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    own lshdb.sketches;
    joined record;
BEGIN
    PERFORM lshdb.spend(100 * cardinality(loose));
    FOR own IN SELECT * FROM lshdb.sketches s WHERE s.id = ANY (loose) LOOP
        PERFORM lshdb.add_outsider(shared.id, lshdb.bands_of(own.signature, own.scope, shared.rows, shared.id), own.id);
    END LOOP;
    FOR own IN SELECT * FROM lshdb.sketches s WHERE s.id = ANY (loose) LOOP
        joined := lshdb.link_through_crowds(
            shared, own, lshdb.bands_of(own.signature, own.scope, shared.rows, shared.id), '{}',
            ARRAY(SELECT key FROM lshdb.cluster_keys(ARRAY[own.id]))
        );
        PERFORM lshdb.spend(joined.compared);
        IF joined.others <> '{}' THEN
            PERFORM lshdb.join_clusters(
                joined.keys, array_fill(own.id, ARRAY[cardinality(joined.keys)]), NULL, NULL, NULL, NULL,
                array_fill(own.id, ARRAY[cardinality(joined.others)]), joined.others
            );
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.relink IS 'Internal: after a split, joins the smaller fragments to whatever they still match.';
