-- Finding one sketch's links. index/clusters/ does the same for a batch, and a property test holds the two equal.
--
-- A bucket is the sketches that share one band hash. A large one is hot, and has a row in lshdb.hot_buckets. If that
-- row names a representative, then every member is in the representative's cluster, or is listed among the exceptions.
-- So a sketch that has joined that cluster need be compared with the exceptions only.
--
-- It is always safe to list an exception too many, or to forget the representative. The next writer then compares more.

CREATE OR REPLACE FUNCTION lshdb._hot_bucket_size() RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 256;
COMMENT ON FUNCTION lshdb._hot_bucket_size IS 'Internal: a bucket with more sketches becomes a hot bucket.';

-- Python limits a small write's effort, since NumPy splits a large cluster sooner than SQL does. index/write/singly.py
-- catches this error, and writes the document as a batch if the collection is free. SQL's callers set no limit.
CREATE OR REPLACE FUNCTION lshdb._spend(effort bigint) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    remaining bigint := nullif(current_setting('lshdb.effort', true), '')::bigint - effort;
BEGIN
    IF remaining < 0 THEN
        RAISE SQLSTATE 'LS002' USING MESSAGE = 'this write is quicker as a batch';
    END IF;
    PERFORM set_config('lshdb.effort', remaining::text, true);
END $$;
COMMENT ON FUNCTION lshdb._spend IS 'Internal: gives up after the number of comparisons in lshdb.effort, if that is set.';

CREATE OR REPLACE FUNCTION lshdb._link_to(
    shared lshdb.share, own lshdb.sketches, candidates bigint[], INOUT others bigint[], INOUT labels bigint[]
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
            SELECT sketch, row_number() OVER (PARTITION BY label ORDER BY sketch) AS rank
            FROM lshdb._cluster_labels(candidates) WHERE label <> ALL (labels)
        ) AS ranked;
        EXIT WHEN trying IS NULL;
        trying := ARRAY(
            SELECT s.id FROM lshdb.sketches s
            WHERE s.id = ANY (trying) AND s.scope IS NOT DISTINCT FROM own.scope
                AND lshdb._score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights) >= shared.threshold
        );
        IF trying <> '{}' THEN
            joined := lshdb._lock_clusters(shared.id, trying);
            others := others || joined.members;
            labels := labels || joined.labels;
        END IF;
        step := least(8 * step, 1 << 24);
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb._link_to IS
    'Internal: locks the clusters that a sketch matches among some candidates. Adds a match, and the label, of each.';

CREATE OR REPLACE FUNCTION lshdb._sketches_in(generation integer, hashes bigint[], first bigint, last bigint) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT sketch FROM lshdb._look_up(generation, 0, hashes, first, last, NULL) ORDER BY 1);
END $$;
COMMENT ON FUNCTION lshdb._sketches_in IS 'Internal: the sketches of some buckets, within a range of ids.';

CREATE OR REPLACE FUNCTION lshdb._windows(shared lshdb.share) RETURNS TABLE (first bigint, last bigint)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    origin bigint := lshdb._first_id(shared.id);
BEGIN
    last := origin - 1;
    WHILE last < origin + shared.next_serial + shared.writes_since LOOP
        first := last + 1;
        last := first + greatest(lshdb._hot_bucket_size(), 15 * (first - origin));
        last := CASE WHEN last < origin + shared.next_serial + shared.writes_since THEN last ELSE lshdb._last_id(shared.id) END;
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb._windows IS 'Internal: growing ranges of sketch ids, in which to read a hot bucket oldest first.';

CREATE OR REPLACE FUNCTION lshdb._unsettled(generation integer, hashes bigint[], labels bigint[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
#variable_conflict use_variable
DECLARE
    hot_buckets record;
    joined bigint[];
BEGIN
    SELECT array_agg(c.hash) AS hashes, array_agg(c.representative) AS representatives INTO hot_buckets
    FROM lshdb.hot_buckets c WHERE c.hash = ANY (hashes) AND c.generation = generation;
    joined := ARRAY(SELECT sketch FROM lshdb._cluster_labels(coalesce(hot_buckets.representatives, '{}')) WHERE label = ANY (labels));
    RETURN ARRAY(
        SELECT hash FROM unnest(hot_buckets.hashes, hot_buckets.representatives) AS c (hash, representative)
        WHERE (representative = ANY (joined)) IS NOT TRUE
    );
END $$;
COMMENT ON FUNCTION lshdb._unsettled IS 'Internal: the hot buckets among some buckets that have no representative in these clusters.';

CREATE OR REPLACE FUNCTION lshdb._link_through_hot_buckets(
    shared lshdb.share, own lshdb.sketches, hashes bigint[], INOUT others bigint[], INOUT labels bigint[], OUT compared bigint
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    hot bigint[];
    candidates bigint[];
    part record;
BEGIN
    SELECT coalesce(array_agg(c.hash), '{}'), array_agg(c.representative) FILTER (WHERE c.representative IS NOT NULL) INTO hot, candidates
    FROM lshdb.hot_buckets c WHERE c.hash = ANY (hashes) AND c.generation = shared.id;
    candidates := candidates || lshdb._sketches_in(
        shared.id, ARRAY(SELECT hash FROM unnest(hashes) AS hash WHERE hash <> ALL (hot)),
        lshdb._first_id(shared.id), lshdb._last_id(shared.id)
    );
    SELECT * INTO others, labels FROM lshdb._link_to(shared, own, candidates, others, labels);
    compared := cardinality(candidates);
    IF hot = '{}' THEN
        RETURN;
    END IF;
    FOR part IN SELECT * FROM lshdb._windows(shared) LOOP
        hot := lshdb._unsettled(shared.id, hot, labels);
        EXIT WHEN hot = '{}';
        candidates := lshdb._sketches_in(shared.id, hot, part.first, part.last);
        SELECT * INTO others, labels FROM lshdb._link_to(shared, own, candidates, others, labels);
        compared := compared + cardinality(candidates);
    END LOOP;
    -- The exceptions are read last. Until this writer has locked the representative's cluster, another one may split
    -- that cluster and list the detached sketches here. Reading the list earlier would miss those.
    candidates := ARRAY(SELECT unnest(c.exceptions) FROM lshdb.hot_buckets c WHERE c.hash = ANY (hashes) AND c.generation = shared.id);
    SELECT * INTO others, labels FROM lshdb._link_to(shared, own, candidates, others, labels);
END $$;
COMMENT ON FUNCTION lshdb._link_through_hot_buckets IS 'Internal: link_to, for the members of some buckets, which may be hot.';

-- A bucket loses its representative if the exceptions become too many, or if the sketch is the representative itself.
CREATE OR REPLACE FUNCTION lshdb._add_exception(generation integer, hashes bigint[], sketch bigint) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
BEGIN
    UPDATE lshdb.hot_buckets c SET (representative, exceptions) = (
        SELECT CASE WHEN has_room THEN c.representative END, CASE WHEN has_room THEN c.exceptions || sketch ELSE '{}' END
        FROM (SELECT c.representative <> sketch AND cardinality(c.exceptions) < lshdb._hot_bucket_size() AS has_room) AS room
    )
    WHERE c.hash = ANY (hashes) AND c.generation = generation AND c.representative IS NOT NULL AND sketch <> ALL (c.exceptions);
END $$;
COMMENT ON FUNCTION lshdb._add_exception IS 'Internal: a sketch of these hot buckets may lie outside their representative''s cluster.';

CREATE OR REPLACE FUNCTION lshdb._enter_hot_buckets(generation integer, own bigint, hashes bigint[], labels bigint[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_column
DECLARE
    origin bigint := lshdb._first_id(generation);
    unsettled bigint[];
    members record;
    strangers bigint[];
BEGIN
    unsettled := lshdb._unsettled(generation, hashes, labels);
    PERFORM lshdb._add_exception(generation, unsettled, own);
    -- New sketches link to the representative, so one in 64 takes that role over. Then no sketch has very many links, and
    -- a representative is too new for expiry to remove it.
    IF lshdb._mix(own) & 63 = 0 THEN
        UPDATE lshdb.hot_buckets SET representative = own
        WHERE hash = ANY (hashes) AND hash <> ALL (unsettled) AND generation = _enter_hot_buckets.generation;
    END IF;
    -- Now the buckets that may have become hot, and the hot ones without a representative. This sketch may become theirs.
    -- If it is in no cluster it cannot, since all the other members would be exceptions. That spares reading them.
    hashes := ARRAY(
        SELECT unnest(hashes) EXCEPT SELECT hash FROM lshdb.hot_buckets
        WHERE hash = ANY (hashes) AND generation = _enter_hot_buckets.generation AND (representative IS NOT NULL OR labels = '{}')
    );
    SELECT array_agg(hash) AS hashes, array_agg(sketch) AS sketches INTO members FROM (
        SELECT *, count(*) OVER (PARTITION BY hash) AS size
        FROM lshdb._look_up(generation, 0, hashes, origin, lshdb._last_id(generation), NULL) WHERE sketch <> own
    ) AS found
    WHERE size >= lshdb._hot_bucket_size();
    IF members.hashes IS NOT NULL THEN
        strangers := ARRAY(SELECT sketch FROM lshdb._cluster_labels(members.sketches) WHERE label <> ALL (labels));
        INSERT INTO lshdb.hot_buckets (hash, generation, representative, exceptions)
        SELECT hash, _enter_hot_buckets.generation, CASE WHEN are_few THEN own END, CASE WHEN are_few THEN exceptions ELSE '{}' END FROM (
            SELECT hash, coalesce(array_agg(sketch) FILTER (WHERE sketch IN (SELECT unnest(strangers))), '{}') AS exceptions
            FROM unnest(members.hashes, members.sketches) AS m (hash, sketch) GROUP BY hash
        ) AS summed, LATERAL (SELECT cardinality(exceptions) <= lshdb._hot_bucket_size() AS are_few) AS few
        ON CONFLICT (hash, generation) DO UPDATE SET representative = excluded.representative, exceptions = excluded.exceptions;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._enter_hot_buckets IS 'Internal: updates the hot buckets for a new sketch, which joins the clusters of these labels.';

CREATE OR REPLACE FUNCTION lshdb._has_cooled(generation integer, hash bigint, first bigint) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    fewest integer := lshdb._hot_bucket_size() / 2;
BEGIN
    RETURN fewest > (SELECT count(*) FROM lshdb._look_up(generation, 0, ARRAY[hash], first, lshdb._last_id(generation), fewest));
END $$;
COMMENT ON FUNCTION lshdb._has_cooled IS 'Internal: whether a bucket has, from one sketch id on, under half the members of a hot one.';

-- A bucket that has cooled keeps its row for as long as it keeps its representative, which spares counting its members.
-- "sketches" are the sorted ids of those that have left. The members with a higher id are counted first. If those are enough to
-- keep the bucket hot, the many removed members that expiry leaves among the lower ids need not be read.
CREATE OR REPLACE FUNCTION lshdb._leave_hot_buckets(generation integer, hashes bigint[], sketches bigint[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
BEGIN
    DELETE FROM lshdb.hot_buckets c WHERE c.hash = ANY (hashes) AND c.generation = generation AND CASE
        WHEN c.representative <> ALL (sketches) THEN false
        WHEN lshdb._has_cooled(generation, c.hash, sketches[1]) THEN lshdb._has_cooled(generation, c.hash, lshdb._first_id(generation))
    END;
    UPDATE lshdb.hot_buckets c
    SET representative = CASE WHEN c.representative <> ALL (sketches) THEN c.representative END,
        exceptions = ARRAY(SELECT o FROM unnest(c.exceptions) AS o WHERE c.representative <> ALL (sketches) AND o <> ALL (sketches))
    WHERE c.hash = ANY (hashes) AND c.generation = generation AND (c.exceptions || c.representative) && sketches;
END $$;
COMMENT ON FUNCTION lshdb._leave_hot_buckets IS 'Internal: these sketches have left these buckets.';

CREATE OR REPLACE FUNCTION lshdb._may_link(shared lshdb.share, a lshdb.sketches, b lshdb.sketches) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF lshdb._score(a.shingles, a.confirm, a.weights, b.shingles, b.confirm, b.weights) >= shared.threshold THEN
        FOR band IN 1 .. shared.bands LOOP
            IF a.signature[(band - 1) * shared.rows + 1 : band * shared.rows] = b.signature[(band - 1) * shared.rows + 1 : band * shared.rows] THEN
                RETURN true;
            END IF;
        END LOOP;
    END IF;
    RETURN false;
END $$;
COMMENT ON FUNCTION lshdb._may_link IS 'Internal: whether two sketches of one scope match and share a band.';

-- "ends" are the sketches that a removed one was linked to, and the caller holds their cluster's lock. The links that
-- this stores are true pairs, so they stay whatever it returns. On false the caller must treat the cluster as split.
--
-- The ends are first linked in a chain, each to the one before. Linking them all to the oldest would hand the same
-- links on from one expiring sketch to the next. An end that does not fit the chain is then compared with all the others.
CREATE OR REPLACE FUNCTION lshdb._bridge(shared lshdb.share, ends bigint[]) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    own lshdb.sketches;
    other lshdb.sketches;
    reached bigint[] := '{}';
    apart bigint[] := '{}';
    matched bigint[];
    done integer := 0;
BEGIN
    PERFORM lshdb._spend(cardinality(ends));
    FOR other IN SELECT * FROM lshdb.sketches s WHERE s.id = ANY (ends) ORDER BY s.id LOOP
        IF own.id IS NULL OR lshdb._may_link(shared, own, other) THEN
            reached := reached || other.id;
            own := other;
        ELSE
            apart := apart || other.id;
        END IF;
    END LOOP;
    PERFORM lshdb._add_bridges(reached[2:], trim_array(reached, 1));

    WHILE apart <> '{}' AND done < cardinality(reached) LOOP
        PERFORM lshdb._spend(cardinality(apart));
        done := done + 1;
        SELECT * INTO own FROM lshdb.sketches s WHERE s.id = reached[done];
        matched := '{}';
        FOR other IN SELECT * FROM lshdb.sketches s WHERE s.id = ANY (apart) LOOP
            IF lshdb._may_link(shared, own, other) THEN
                matched := matched || other.id;
            END IF;
        END LOOP;
        PERFORM lshdb._add_bridges(matched, array_fill(own.id, ARRAY[cardinality(matched)]));
        reached := reached || matched;
        apart := ARRAY(SELECT unnest(apart) EXCEPT SELECT unnest(matched));
    END LOOP;
    RETURN apart = '{}';
END $$;
COMMENT ON FUNCTION lshdb._bridge IS 'Internal: links the neighbours of a removed sketch to each other. True if that joins them all.';

-- The caller holds the lock of the cluster that has split, but not the locks of the detached sketches' bands. Another
-- writer relies on a hot bucket's row only after it has locked the representative's cluster, so that lock is enough.
--
-- All detached sketches are listed as exceptions first, since any of them may have left its representative's cluster. The
-- second pass relies on that list, to compare them with each other.
CREATE OR REPLACE FUNCTION lshdb._relink(shared lshdb.share, detached bigint[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    own lshdb.sketches;
    joined record;
BEGIN
    PERFORM lshdb._spend(100 * cardinality(detached));  -- the statements for one sketch count as a hundred comparisons
    FOR own IN SELECT * FROM lshdb.sketches s WHERE s.id = ANY (detached) LOOP
        PERFORM lshdb._add_exception(shared.id, lshdb._bands_of(own.signature, own.scope, shared.rows, shared.id), own.id);
    END LOOP;
    FOR own IN SELECT * FROM lshdb.sketches s WHERE s.id = ANY (detached) LOOP
        joined := lshdb._link_through_hot_buckets(
            shared, own, lshdb._bands_of(own.signature, own.scope, shared.rows, shared.id), '{}',
            ARRAY(SELECT label FROM lshdb._cluster_labels(ARRAY[own.id]))
        );
        PERFORM lshdb._spend(joined.compared);
        IF joined.others <> '{}' THEN
            PERFORM lshdb._join_clusters(
                labels => joined.labels,
                roots => array_fill(own.id, ARRAY[cardinality(joined.labels)]),
                arrivals => NULL, ordinals => NULL, names => NULL, similarities => NULL,  -- no document arrives
                link_from => array_fill(own.id, ARRAY[cardinality(joined.others)]),
                link_to => joined.others
            );
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb._relink IS 'Internal: after a split, joins the smaller fragments to whatever they still match.';
