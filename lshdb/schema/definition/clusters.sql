-- The bookkeeping of clusters, for every kind of write. The caller holds the locks, and finds the links.
--
-- lshdb.members has each clustered sketch's cluster, and lshdb.links the verified pairs that hold a cluster together.
-- lshdb.components has a row for each cluster: its number of documents, and the ordinal and id ("name") of the oldest.
-- A cluster that began with two documents and has not grown also has the other one's id ("partner") and their
-- similarity there, so that listing it reads nothing else.
--
-- A cluster's id is also its *key*, by which analysts follow it. The largest cluster keeps its id in a merge, and
-- lshdb._pass_keys, at the end, sees to that in a split.
--
-- A sketch's *label* is its cluster's id, or its own if it is in none. The statements pass arrays and join no
-- distributed table to a local one, so that Citus can plan them.

CREATE OR REPLACE FUNCTION lshdb._cluster_labels(sketches bigint[]) RETURNS TABLE (sketch bigint, label bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN QUERY
    SELECT found.sketch, coalesce(max(found.cluster), found.sketch) FROM (
        SELECT m.sketch, m.cluster FROM lshdb.members m WHERE m.sketch = ANY (sketches)
        UNION ALL SELECT unnest(sketches), NULL
    ) AS found
    GROUP BY found.sketch;
END $$;
COMMENT ON FUNCTION lshdb._cluster_labels IS 'Internal: each sketch once, with its cluster''s id or else its own.';

-- An id has its generation above 40 bits (see layout.sql). A cluster's has the highest of those 40 set, and the other 39
-- from a sequence whose MAXVALUE keeps it within them.
CREATE OR REPLACE FUNCTION lshdb._new_cluster(label bigint) RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN (((label >> 39) | 1) << 39) | nextval('lshdb.cluster_ids');
COMMENT ON FUNCTION lshdb._new_cluster IS 'Internal: an id in the upper half of the label''s generation, where no sketch has one.';

CREATE OR REPLACE FUNCTION lshdb._is_drawn_after(label bigint, last_drawn bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN label & ((1::bigint << 40) - 1) > (1::bigint << 39) + last_drawn;
COMMENT ON FUNCTION lshdb._is_drawn_after IS 'Internal: whether a label is that of a cluster which began after lshdb.cluster_ids had this value.';

-- The first six arrays run in parallel, with one place for each label. The last four of those may be shorter, or NULL, for
-- labels under which no document arrives.
--
--   labels        the clusters, or the sketches that are in none
--   roots         the same for all labels of one resulting cluster. It must be an id of this generation, such as one of
--                 those labels, since a new cluster's id takes its generation from it.
--   arrivals      how many documents are about to be stored under the label
--   ordinals      the ordinal of the oldest of those
--   names         its id
--   similarities  the similarity of the label's link, in case the result is a cluster of two
--
-- "link_from" and "link_to" are the two ends of each new link.
CREATE OR REPLACE FUNCTION lshdb._join_clusters(
    labels bigint[], roots bigint[], arrivals bigint[], ordinals bigint[], names text[], similarities double precision[],
    link_from bigint[], link_to bigint[]
) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    lone record;
    moved record;
BEGIN
    -- A stored sketch outside any cluster has exactly one document.
    SELECT array_agg(r.sketch) AS labels, array_agg(r.ordinal) AS ordinals, array_agg(r.id) AS names INTO lone
    FROM lshdb.records r WHERE r.sketch = ANY (labels);
    WITH parts AS (
        SELECT *, NULL::tid AS stored, oldest AS lowest_ordinal
        FROM unnest(labels, roots, arrivals, ordinals, names, similarities) AS a (label, root, size, oldest, name, similarity)
        UNION ALL
        SELECT label, NULL, 1, oldest, name, NULL, NULL, oldest FROM unnest(lone.labels, lone.ordinals, lone.names) AS l (label, oldest, name)
        UNION ALL
        -- This is id = label, read backwards for speed. The index then meets the row's newest version first, however many
        -- dead ones a long transaction has left.
        SELECT c.id, NULL, c.size, c.oldest, c.name, NULL, c.ctid, c.lowest FROM unnest(labels) AS label, LATERAL (
            SELECT *, ctid FROM lshdb.components WHERE id >= label AND id <= label ORDER BY id DESC LIMIT 1
        ) AS c
    ), by_label AS (
        SELECT label, max(root) AS root, sum(size) AS size, min(ARRAY[lpad(oldest::text, 19, '0'), name COLLATE "C"]) AS first,
               min(name COLLATE "C") AS lowest, max(name COLLATE "C") AS highest, max(similarity) AS similarity, max(stored) AS stored,
               min(lowest_ordinal) AS lowest_ordinal
        FROM parts GROUP BY label
    ), totals AS MATERIALIZED (
        -- The largest cluster keeps its id, so a member is relabelled only when its cluster doubles. Of equals, the oldest does.
        SELECT coalesce(-(max(ARRAY[size::bigint, -label]) FILTER (WHERE stored IS NOT NULL))[2], lshdb._new_cluster(root)) AS id,
               sum(size) AS size, min(first) AS first, array_agg(label) AS labels, array_agg(stored) AS stored,
               array_agg(lowest_ordinal) AS ordinals, min(lowest_ordinal) AS lowest_ordinal,
               -- Of two documents, the partner is the one that is not the oldest. Two under one label are exact copies.
               coalesce(nullif(min(lowest), (min(first))[2]), max(highest)) AS partner,
               CASE WHEN sum(size) > 2 OR min(lowest) = max(highest) THEN NULL WHEN count(*) = 1 THEN 1 ELSE max(similarity) END AS similarity
        FROM by_label GROUP BY root HAVING sum(size) > 1
    ), placed AS (
        SELECT t.id, t.size, t.first, t.lowest_ordinal, k.label, k.stored, k.ordinal
        FROM totals t, unnest(t.labels, t.stored, t.ordinals) AS k (label, stored, ordinal)
    ), grown AS (
        UPDATE lshdb.components c
        SET size = p.size, oldest = p.first[1]::bigint, name = p.first[2], partner = NULL, similarity = NULL, lowest = p.lowest_ordinal,
            changed_at = now()
        FROM placed p WHERE c.ctid = p.stored AND p.label = p.id
    ), absorbed AS (
        DELETE FROM lshdb.components c USING placed p WHERE c.ctid = p.stored AND p.label <> p.id
    ), started AS (
        INSERT INTO lshdb.components
        SELECT t.id, t.size, t.first[1]::bigint, t.first[2], CASE WHEN t.similarity IS NOT NULL THEN t.partner END, t.similarity,
               t.lowest_ordinal
        FROM totals t WHERE t.id <> ALL (t.labels)
    )
    SELECT array_agg(label) FILTER (WHERE stored IS NULL) AS sketches, array_agg(id) FILTER (WHERE stored IS NULL) AS clusters,
           array_agg(ordinal) FILTER (WHERE stored IS NULL) AS ordinals,
           array_agg(label) FILTER (WHERE stored IS NOT NULL) AS losers, array_agg(id) FILTER (WHERE stored IS NOT NULL) AS winners
    INTO moved FROM placed WHERE label <> id;
    IF moved.losers IS NOT NULL THEN
        UPDATE lshdb.members m SET cluster = a.winner FROM unnest(moved.losers, moved.winners) AS a (loser, winner)
        WHERE m.cluster = a.loser;
    END IF;
    IF moved.sketches IS NOT NULL THEN
        INSERT INTO lshdb.members SELECT * FROM unnest(moved.sketches, moved.clusters, moved.ordinals);
    END IF;
    IF link_from <> '{}' THEN
        INSERT INTO lshdb.links SELECT * FROM unnest(link_from, link_to);
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._join_clusters IS
    'Internal: makes one cluster of each group of labels.';

-- A member's ordinal must not be above that of any of its documents. An edited document keeps its old ordinal, so it may be
-- older than all the documents of the sketch that it now shares.
CREATE OR REPLACE FUNCTION lshdb._lower_ordinals(sketches bigint[], ordinals bigint[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    UPDATE lshdb.members m SET ordinal = a.ordinal FROM unnest(sketches, ordinals) AS a (sketch, ordinal)
    WHERE m.sketch = a.sketch AND m.ordinal > a.ordinal;
END $$;
COMMENT ON FUNCTION lshdb._lower_ordinals IS 'Internal: documents with these ordinals come to these distinct sketches.';

CREATE OR REPLACE FUNCTION lshdb._add_bridges(link_from bigint[], link_to bigint[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    INSERT INTO lshdb.links SELECT * FROM unnest(link_from, link_to) ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION lshdb._add_bridges IS 'Internal: stores links between members of one cluster, unless they are stored already.';

CREATE OR REPLACE FUNCTION lshdb._cut_links(sketches bigint[]) RETURNS TABLE (sketch bigint, neighbour bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    DELETE FROM lshdb.members m WHERE m.sketch = ANY (sketches);
    RETURN QUERY DELETE FROM lshdb.links l WHERE l.sketch = ANY (sketches) RETURNING l.sketch, l.other;
    RETURN QUERY DELETE FROM lshdb.links l WHERE l.other = ANY (sketches) RETURNING l.other, l.sketch;
END $$;
COMMENT ON FUNCTION lshdb._cut_links IS 'Internal: takes sketches out of their clusters, and returns what they were linked to.';

CREATE OR REPLACE FUNCTION lshdb._roots(nodes integer, firsts integer[], seconds integer[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    parents integer[] := ARRAY(SELECT generate_series(1, nodes));
    a integer;
    b integer;
    held integer;
BEGIN
    -- Rem's union-find: a parent never has a higher number than its child.
    FOR edge IN 1 .. coalesce(cardinality(firsts), 0) LOOP
        a := firsts[edge];
        b := seconds[edge];
        WHILE parents[a] <> parents[b] LOOP
            IF parents[a] < parents[b] THEN
                held := a;
                a := b;
                b := held;
            END IF;
            held := parents[a];
            parents[a] := parents[b];
            a := held;
        END LOOP;
    END LOOP;
    FOR node IN 1 .. cardinality(parents) LOOP
        parents[node] := parents[parents[node]];
    END LOOP;
    RETURN parents;
END $$;
COMMENT ON FUNCTION lshdb._roots IS 'Internal: for each node from 1 up, the lowest of its connected component.';

CREATE OR REPLACE FUNCTION lshdb._fragment(clusters bigint[], OUT detached bigint[], OUT fragments bigint[], OUT parents bigint[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    nodes record;
    edges record;
BEGIN
    SELECT array_agg(m.sketch ORDER BY m.sketch) AS sketches, array_agg(m.cluster ORDER BY m.sketch) AS clusters INTO nodes
    FROM lshdb.members m WHERE m.cluster = ANY (clusters);
    SELECT array_agg(l.sketch) AS firsts, array_agg(l.other) AS seconds INTO edges
    FROM lshdb.links l WHERE l.sketch = ANY (nodes.sketches);
    WITH pieces AS (
        SELECT cluster, array_agg(sketch) AS sketches, row_number() OVER (PARTITION BY cluster ORDER BY count(*) DESC, root) AS rank
        FROM unnest(nodes.sketches, nodes.clusters, lshdb._roots(
            cardinality(nodes.sketches),
            ARRAY(SELECT width_bucket(unnest(edges.firsts), nodes.sketches)),
            ARRAY(SELECT width_bucket(unnest(edges.seconds), nodes.sketches))
        )) AS n (sketch, cluster, root)
        GROUP BY cluster, root
    ), named AS MATERIALIZED (
        SELECT sketches, cluster, lshdb._new_cluster(cluster) AS id FROM pieces WHERE rank > 1
    )
    SELECT array_agg(sketch), array_agg(id), array_agg(cluster) INTO detached, fragments, parents FROM named, unnest(sketches) AS sketch;
    IF detached IS NOT NULL THEN
        UPDATE lshdb.members m SET cluster = f.id FROM unnest(detached, fragments) AS f (sketch, id) WHERE m.sketch = f.sketch;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._fragment IS
    'Internal: gives each linked part of these clusters but the largest an id of its own. Returns their sketches, with the new and old ids.';

CREATE OR REPLACE FUNCTION lshdb._count_clusters(clusters bigint[]) RETURNS SETOF lshdb.components
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    -- The padded ordinal lets one aggregate, which Citus can push down, find the oldest document's id.
    RETURN QUERY
    SELECT cluster, size, left(first, 19)::bigint, substr(first, 20), NULL::text, NULL::double precision, 0::bigint, now() FROM (
        SELECT m.cluster, count(*) AS size, min(lpad(r.ordinal::text, 19, '0') || r.id) AS first
        FROM lshdb.members m JOIN lshdb.records r ON r.sketch = m.sketch
        WHERE m.cluster = ANY (clusters)
        GROUP BY m.cluster
    ) AS counted;
END $$;
COMMENT ON FUNCTION lshdb._count_clusters IS 'Internal: the size and oldest document of some clusters, from their members.';

CREATE OR REPLACE FUNCTION lshdb._most_recounted() RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 256;
COMMENT ON FUNCTION lshdb._most_recounted IS 'Internal: a cluster up to this size is counted again when its oldest document goes.';

-- A member's ordinal is that of its oldest document, or lower, since removing a document does not change it. So the
-- first member by ordinal has the cluster's oldest document, if that document comes no later than the second member.
-- Otherwise the first one's ordinal was too low, and is raised.
--
-- "cluster" still has the ordinal of the document that went. That and "lowest" let both look-ups start beyond the rows
-- that a long transaction has deleted.
CREATE OR REPLACE FUNCTION lshdb._rename_cluster(cluster lshdb.components, stored tid) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
DECLARE
    sketches bigint[];
    ordinals bigint[];
    document record;
BEGIN
    LOOP
        SELECT array_agg(sketch), array_agg(ordinal) INTO sketches, ordinals FROM (
            SELECT m.sketch, m.ordinal FROM lshdb.members m
            WHERE m.cluster = cluster.id AND m.ordinal >= cluster.lowest ORDER BY m.ordinal LIMIT 2
        ) AS first_two;
        SELECT r.ordinal, r.id INTO STRICT document FROM lshdb.records r
        WHERE r.sketch = sketches[1] AND r.ordinal > cluster.oldest ORDER BY r.ordinal LIMIT 1;
        EXIT WHEN ordinals[2] IS NULL OR document.ordinal <= ordinals[2];
        UPDATE lshdb.members m SET ordinal = document.ordinal WHERE m.sketch = sketches[1];
    END LOOP;
    UPDATE lshdb.components c SET size = cluster.size, oldest = document.ordinal, name = document.id, lowest = ordinals[1], changed_at = now()
    WHERE c.ctid = stored;
END $$;
COMMENT ON FUNCTION lshdb._rename_cluster IS 'Internal: finds a large cluster''s oldest document, and stores it with the new size.';

-- Call this after documents have been deleted, and after lshdb._cut_links for the sketches that went with them.
-- "clusters" and "ordinals" have one place for each deleted document. "split" lists the clusters whose remaining links may
-- no longer connect them. Each of those is cut into its connected parts, of which the largest keeps the id.
--
-- The links are only enough to hold a cluster together, and are not all of its pairs. So the smaller parts may still match
-- something. The result has:
--
--   detached        the sketches of those parts, which the caller must link again
--   sketches, keys  every sketch that is no longer in its cluster, and that cluster's id
--   last_drawn      the last value of lshdb.cluster_ids before this call
CREATE OR REPLACE FUNCTION lshdb._leave_clusters(clusters bigint[], ordinals bigint[], split bigint[]) RETURNS lshdb.remnants
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    shrunk record;
    large lshdb.components;
    stale bigint[];  -- the clusters to count again
    dissolved bigint[];
    fragments bigint[];
    remnants lshdb.remnants;
BEGIN
    remnants.last_drawn := coalesce(pg_sequence_last_value('lshdb.cluster_ids'), 0);
    FOR shrunk IN
        WITH losses AS (
            SELECT cluster, count(*) AS size, min(ordinal) AS oldest FROM unnest(clusters, ordinals) AS d (cluster, ordinal) GROUP BY 1
        ), remaining AS MATERIALIZED (
            SELECT (c.stored).id, c.stored, c.ctid AS place, (c.stored).size - l.size AS size, (c.stored).oldest = l.oldest AS lost_oldest
            FROM losses l, LATERAL (
                SELECT c AS stored, ctid FROM lshdb.components c WHERE id >= l.cluster AND id <= l.cluster ORDER BY id DESC LIMIT 1
            ) AS c
        ), same_name AS (
            UPDATE lshdb.components c SET size = r.size, changed_at = now() FROM remaining r
            WHERE c.ctid = r.place AND r.size > 1 AND NOT r.lost_oldest
        )
        SELECT * FROM remaining WHERE lost_oldest OR size < 2
    LOOP
        IF shrunk.size < 2 THEN
            dissolved := dissolved || shrunk.id;
        ELSIF shrunk.size <= lshdb._most_recounted() OR shrunk.id = ANY (split) THEN
            stale := stale || shrunk.id;
        ELSE
            large := shrunk.stored;
            large.size := shrunk.size;
            PERFORM lshdb._rename_cluster(large, shrunk.place);
        END IF;
    END LOOP;
    IF split <> '{}' THEN
        SELECT * INTO remnants.detached, fragments, remnants.keys FROM lshdb._fragment(split);
        remnants.sketches := remnants.detached;
        stale := ARRAY(SELECT DISTINCT unnest(stale || split || fragments));
    END IF;
    IF stale || dissolved IS NOT NULL THEN
        DELETE FROM lshdb.components c WHERE c.id = ANY (stale || dissolved);
    END IF;
    IF stale IS NOT NULL THEN
        WITH counted AS (SELECT * FROM lshdb._count_clusters(stale)),
             kept AS (INSERT INTO lshdb.components SELECT * FROM counted WHERE size > 1)
        SELECT dissolved || array_agg(id) INTO dissolved FROM counted WHERE size < 2;
    END IF;
    IF dissolved IS NOT NULL THEN
        WITH alone AS (DELETE FROM lshdb.members m WHERE m.cluster = ANY (dissolved) RETURNING m.sketch, m.cluster)
        SELECT remnants.sketches || array_agg(sketch), remnants.keys || array_agg(cluster) INTO remnants.sketches, remnants.keys
        FROM alone WHERE NOT lshdb._is_drawn_after(cluster, remnants.last_drawn);  -- A fragment's sketch is listed already.
    END IF;
    RETURN remnants;
END $$;
COMMENT ON FUNCTION lshdb._leave_clusters IS
    'Internal: after documents were deleted, given by cluster and ordinal.';

-- A write may take a cluster apart and put it together again. An edit removes a document before it adds the new version, and
-- the fragments of a split may be linked to each other. Either way the clusters that result have new ids.
--
-- So a write ends here. Each key goes to the largest of the clusters that it has a claim on: the one that still has it, and
-- the new ones that hold one of its former sketches. The two clusters then exchange their ids.
CREATE OR REPLACE FUNCTION lshdb._pass_keys(remnants lshdb.remnants) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    labelled record;
    exchange record;
BEGIN
    IF remnants.sketches IS NULL THEN
        RETURN;
    END IF;
    SELECT array_agg(l.sketch ORDER BY l.sketch) AS sketches, array_agg(l.label ORDER BY l.sketch) AS labels INTO labelled
    FROM lshdb._cluster_labels(remnants.sketches) AS l;
    WITH former AS (
        SELECT DISTINCT key, labelled.labels[width_bucket(sketch, labelled.sketches)] AS label
        FROM unnest(remnants.sketches, remnants.keys) AS r (sketch, key)
    ), claims AS (
        SELECT unnest(ARRAY[label, key]) AS label, key FROM former WHERE lshdb._is_drawn_after(label, remnants.last_drawn)
    ), largest AS (
        SELECT DISTINCT ON (claims.key) claims.key, c.id FROM claims, LATERAL (
            SELECT id, size, oldest FROM lshdb.components WHERE id >= label AND id <= label ORDER BY id DESC LIMIT 1
        ) AS c
        ORDER BY claims.key, c.size DESC, c.id = claims.key DESC, c.oldest
    ), heirs AS (
        SELECT id, min(key) AS key FROM largest WHERE id <> key GROUP BY id
    )
    SELECT array_agg(id) || array_agg(key) AS olds, array_agg(key) || array_agg(id) AS news INTO exchange FROM heirs;
    IF exchange.olds IS NOT NULL THEN
        UPDATE lshdb.components c SET id = e.new FROM unnest(exchange.olds, exchange.news) AS e (old, new) WHERE c.id = e.old;
        UPDATE lshdb.members m SET cluster = e.new FROM unnest(exchange.olds, exchange.news) AS e (old, new) WHERE m.cluster = e.old;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._pass_keys IS 'Internal: gives each split or ended cluster''s id to its largest part.';
