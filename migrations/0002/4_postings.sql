-- Bands and fingerprints become packed runs, one of each kind for a generation. No text is read, and the sorts spill
-- to disk.

ALTER TABLE lshdb.generations
    ADD sketches bigint NOT NULL DEFAULT 0,
    ADD packed_serial bigint NOT NULL DEFAULT 1,
    ADD loose bigint NOT NULL DEFAULT 0,
    ADD removed bigint NOT NULL DEFAULT 0;

CREATE SEQUENCE lshdb.run_ids MAXVALUE 34359738367;

-- index/postings/packing.py describes a run's shape.
CREATE TABLE lshdb.runs (
    id bigint PRIMARY KEY,
    base bigint NOT NULL,
    span bigint NOT NULL,
    postings bigint NOT NULL,
    generation integer NOT NULL,
    kind integer NOT NULL,
    shift integer NOT NULL,
    width integer NOT NULL,
    state text NOT NULL CHECK (state IN ('waiting', 'live', 'retired')),
    -- When one that is not live may be deleted.
    expires_at timestamptz,
    -- The hashes of its largest buckets.
    hottest bigint[] NOT NULL
);
CREATE INDEX runs_live ON lshdb.runs (generation, kind) WHERE state = 'live';

CREATE TABLE lshdb.postings (slot bigint NOT NULL, entries bigint[] NOT NULL);
ALTER TABLE lshdb.postings ALTER entries SET STORAGE PLAIN, ALTER entries SET STATISTICS 0;
CREATE INDEX postings_slot ON lshdb.postings (slot) WITH (deduplicate_items = off);

CREATE TABLE lshdb.loose_postings (hash bigint NOT NULL, sketch bigint NOT NULL);
-- With the sketch in the key, a delete from a crowded bucket is one descent.
CREATE INDEX loose_postings_hash ON lshdb.loose_postings (hash, sketch) WITH (deduplicate_items = off);

CREATE TABLE lshdb.removed (sketch bigint PRIMARY KEY);

ALTER TABLE lshdb.postings REPLICA IDENTITY FULL;
ALTER TABLE lshdb.loose_postings REPLICA IDENTITY FULL;
COMMENT ON TABLE lshdb.runs IS 'Internal: the sorted runs of postings, each for one range of sketch ids.';
COMMENT ON TABLE lshdb.postings IS 'Internal: the hashes and sketches of one slot of a run. Use the view bands.';
COMMENT ON TABLE lshdb.loose_postings IS 'Internal: the hashes of sketches that are in no run yet.';
COMMENT ON TABLE lshdb.removed IS 'Internal: sketches that are gone, and still in a run.';

CREATE FUNCTION lshdb.key_of(hash bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((hash & 16777215) << 24) | ((hash >> 24) & 16777215);
COMMENT ON FUNCTION lshdb.key_of IS 'Internal: where a hash lies in a run; and the reverse.';

CREATE FUNCTION lshdb.entries_between(entries bigint[], above bigint, up_to bigint) RETURNS bigint[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN entries[width_bucket(above, entries) + 1 : width_bucket(up_to, entries)];
COMMENT ON FUNCTION lshdb.entries_between IS 'Internal: a binary search in a sorted array.';

CREATE FUNCTION lshdb.look_up(generation integer, kind integer, hashes bigint[], first bigint, last bigint, most bigint)
RETURNS TABLE (hash bigint, sketch bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    has_loose boolean;
    has_removed boolean;
    loose bigint[];
BEGIN
    SELECT g.loose > 0, g.removed > 0 INTO has_loose, has_removed FROM lshdb.generations g WHERE g.id = generation;
    IF has_loose THEN
        loose := CASE WHEN kind = 0 THEN hashes ELSE ARRAY(SELECT ~unnest(hashes)) END;
    END IF;
    RETURN QUERY
    WITH probes AS (
        SELECT h.hash, r.base, (r.id << 28) | (lshdb.key_of(h.hash) >> r.shift) AS slot,
               lshdb.key_of(h.hash) << r.width AS origin,
               greatest(first - 1 - r.base, 0) AS above, least(last - r.base, r.span) AS up_to
        -- The lateral join makes the runs the outer loop, so that each is walked once.
        FROM lshdb.runs r, LATERAL (SELECT unnest(hashes) AS hash WHERE r.kind = kind) AS h
        WHERE r.generation = generation AND r.kind = kind AND r.state = 'live' AND r.base < last AND r.base + r.span >= first
        OFFSET 0
    ), packed AS (
        SELECT q.hash, unnest(lshdb.entries_between(p.entries, q.origin + q.above, q.origin + q.up_to)) - q.origin + q.base AS sketch
        FROM probes q JOIN lshdb.postings p ON p.slot = q.slot
        WHERE p.entries[width_bucket(q.origin + q.up_to, p.entries)] > q.origin + q.above
    ), unpacked AS (
        SELECT l.hash # -kind AS hash, l.sketch FROM lshdb.loose_postings l
        WHERE l.hash = ANY (coalesce(loose, '{}')) AND l.sketch BETWEEN first AND last
    )
    SELECT * FROM packed p WHERE NOT EXISTS (SELECT FROM lshdb.removed r WHERE has_removed AND r.sketch = p.sketch)
    UNION ALL SELECT * FROM unpacked
    LIMIT most;
END $$;
COMMENT ON FUNCTION lshdb.look_up IS 'Internal: the postings of some hashes, for a range of sketch ids.';

CREATE FUNCTION lshdb.bucket(collection text, hash bigint) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 10 AS $$
DECLARE
    id integer := (lshdb.live(collection, NULL)).id;
BEGIN
    RETURN QUERY
    SELECT sketch FROM lshdb.look_up(id, 0, ARRAY[bucket.hash], id::bigint << 40, ((id + 1)::bigint << 40) - 1, NULL)
    WHERE bucket.hash >> 48 = id & 32767;
END $$;
COMMENT ON FUNCTION lshdb.bucket IS 'The sketches that have a band hash, found through the index.';

-- One local table, so that Citus streams the shards here once.
CREATE UNLOGGED TABLE lshdb.converting (generation integer, kind integer, hash bigint, sketch bigint);
INSERT INTO lshdb.converting SELECT sketch >> 40, 0, hash, sketch FROM lshdb.bands;
INSERT INTO lshdb.converting SELECT sketch >> 40, 1, hash, sketch FROM lshdb.fingerprints;
INSERT INTO lshdb.converting
SELECT id >> 40, 0, ('x' || left(replace(digest::text, '-', ''), 12))::bit(48)::bigint, id FROM lshdb.sketches;
DROP TABLE lshdb.bands;
DROP TABLE lshdb.fingerprints;
DROP INDEX lshdb.sketches_digest;

CREATE UNLOGGED TABLE lshdb.counted (generation integer, sketches bigint);
INSERT INTO lshdb.counted SELECT id >> 40, count(*) FROM lshdb.sketches GROUP BY 1;
UPDATE lshdb.generations g
SET packed_serial = next_serial, sketches = coalesce((SELECT c.sketches FROM lshdb.counted c WHERE c.generation = g.id), 0);
DROP TABLE lshdb.counted;

INSERT INTO lshdb.runs (id, generation, kind, base, span, postings, shift, width, state, hottest)
SELECT nextval('lshdb.run_ids'), g.id, c.kind, g.id::bigint << 40, g.next_serial - 1, c.postings,
       least(48 - least(length(ltrim(((c.postings - 1) / 128)::bit(64)::text, '0')), 28), 63 - w.width), w.width, 'live', '{}'
FROM (SELECT generation, kind, count(*) AS postings FROM lshdb.converting GROUP BY 1, 2) AS c
JOIN lshdb.generations g ON g.id = c.generation,
LATERAL (SELECT length(ltrim((g.next_serial - 1)::bit(64)::text, '0')) AS width) AS w;

INSERT INTO lshdb.postings (slot, entries)
SELECT slot, array_agg(entry ORDER BY entry) FROM (
    SELECT slot, entry, (row_number() OVER (PARTITION BY slot ORDER BY entry) - 1) / 960 AS part FROM (
        SELECT (r.id << 28) | (lshdb.key_of(c.hash) >> r.shift) AS slot,
               (lshdb.key_of(c.hash) << r.width) | (c.sketch - r.base) AS entry
        FROM lshdb.converting c JOIN lshdb.runs r USING (generation, kind) WHERE c.sketch - r.base BETWEEN 1 AND r.span
    ) AS placed
) AS numbered
GROUP BY slot, part ORDER BY slot, part;
DROP TABLE lshdb.converting;

UPDATE lshdb.runs r SET hottest = ARRAY(
    SELECT lshdb.key_of(((p.slot & 268435455) << r.shift) | (b.rest & ((1::bigint << r.shift) - 1)))
    FROM lshdb.postings p, LATERAL (
        SELECT entry >> r.width AS rest, count(*) AS size FROM unnest(p.entries) AS entry GROUP BY 1 ORDER BY 2 DESC LIMIT 5
    ) AS b
    WHERE p.slot BETWEEN r.id << 28 AND ((r.id + 1) << 28) - 1
    GROUP BY 1 ORDER BY sum(b.size) DESC LIMIT 32
)
WHERE kind = 0;

CREATE VIEW lshdb.bands AS
SELECT unnest(lshdb.band_hashes(s.signature, g.rows, g.id)) AS hash, s.id AS sketch
FROM lshdb.generations g
JOIN lshdb.sketches s ON s.id >= g.id::bigint << 40 AND s.id < (g.id + 1)::bigint << 40
WHERE g.state = 'live';
COMMENT ON VIEW lshdb.bands IS
    'Band hashes. Two sketches that share one are a candidate pair. To look one up, use lshdb.bucket.';
COMMENT ON COLUMN lshdb.bands.hash IS '15 bits of the generation, then 48 of the band''s number and values.';
COMMENT ON COLUMN lshdb.bands.sketch IS 'Joins to documents.sketch.';

CREATE OR REPLACE FUNCTION lshdb.matches(
    generation integer, hashes bigint[], shingles integer[], confirm integer[], threshold double precision,
    most bigint DEFAULT NULL, conditions jsonb DEFAULT NULL, except_id text DEFAULT NULL
) RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    candidates bigint[];
    has_loose boolean;
BEGIN
    SELECT ARRAY(
        -- lshdb.look_up, less what a search does not need: a removed sketch is dropped below.
        SELECT unnest(lshdb.entries_between(p.entries, q.origin, q.origin + q.span)) - q.origin + q.base
        FROM (
            SELECT r.base, r.span, (r.id << 28) | (lshdb.key_of(r.hash) >> r.shift) AS slot,
                   lshdb.key_of(r.hash) << r.width AS origin
            FROM (
                SELECT r.id, r.base, r.span, r.shift, r.width, unnest(hashes) AS hash
                FROM lshdb.runs r WHERE r.generation = generation AND r.kind = 0 AND r.state = 'live'
            ) AS r OFFSET 0
        ) AS q JOIN lshdb.postings p ON p.slot = q.slot
    ), g.loose > 0
    INTO candidates, has_loose FROM lshdb.generations g WHERE g.id = generation AND g.state = 'live';
    IF has_loose AND hashes IS NOT NULL THEN
        candidates := candidates || ARRAY(
            SELECT l.sketch FROM lshdb.loose_postings l WHERE l.hash = ANY (hashes) AND l.sketch >> 40 = generation
        );
    END IF;
    IF candidates IS NULL THEN
        RETURN NEXT;
    ELSIF hashes IS NULL AND cardinality(shingles) > 0 THEN
        -- Each sketch has a document, so without a filter the best few are enough.
        candidates := lshdb.scan(generation, shingles, confirm, threshold, CASE WHEN conditions IS NULL THEN most + 1 END);
    END IF;
    IF candidates <> '{}' THEN
        RETURN QUERY
        -- A match is scored twice: a subquery could keep the score, but Citus cannot join one to this LIMIT.
        SELECT d.id, lshdb.jaccard(s.shingles, s.confirm, shingles, confirm), d.metadata
        FROM lshdb.sketches s, LATERAL (
            SELECT r.id, r.metadata, r.ordinal FROM lshdb.records r
            WHERE r.sketch = s.id AND r.id IS DISTINCT FROM except_id COLLATE "C"
                AND lshdb.meets(r.metadata, conditions) IS NOT FALSE
                -- Always true, but Citus needs it to leave the other shards alone.
                AND (cardinality(candidates) > 512 OR r.sketch = ANY (candidates))
            ORDER BY r.ordinal LIMIT most
        ) AS d
        WHERE s.id = ANY (candidates) AND lshdb.jaccard(s.shingles, s.confirm, shingles, confirm) >= threshold
        ORDER BY 2 DESC, d.ordinal LIMIT most;
    END IF;
END $$;
