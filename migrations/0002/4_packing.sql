-- Bands and fingerprints become packed runs, one of each kind for a generation. No text is read, and the sorts spill
-- to disk.

-- One local table, so that Citus streams the shards here once.
CREATE UNLOGGED TABLE lshdb.converting (generation integer, kind integer, hash bigint, sketch bigint);
INSERT INTO lshdb.converting SELECT sketch >> 40, 0, hash, sketch FROM lshdb.bands;
INSERT INTO lshdb.converting SELECT sketch >> 40, 1, hash, sketch FROM lshdb.fingerprints;
INSERT INTO lshdb.converting
SELECT id >> 40, 0, (SELECT sum(((s::bigint * s) >> 27) + s) FROM unnest(shingles) AS s)::bigint & 281474976710655, id
FROM lshdb.sketches;
INSERT INTO lshdb.converting
SELECT id >> 40, 1, lshdb.key_of(((unnest(shingles) & 4294967295) << 16) | least(cardinality(shingles), 65535)), id
FROM lshdb.sketches WHERE fingerprints IS NOT NULL;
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
       least(48 - least(length(ltrim(((c.postings - 1) / CASE c.kind WHEN 0 THEN 480 ELSE 128 END)::bit(64)::text, '0')), 27), 63 - w.width), w.width, 'live', '{}'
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
