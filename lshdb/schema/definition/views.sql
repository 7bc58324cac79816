-- The views that analysts query. They show each collection by its name, and hide the "generations", which are a
-- collection's builds: one is live, and a rebuild may be filling another.
--
-- A generation's sketches and clusters have one range of ids (see layout.sql), which is how the views find them.

CREATE OR REPLACE VIEW lshdb.collections AS
SELECT collection AS name,
       documents + (SELECT coalesce(sum(t.documents), 0)::bigint FROM lshdb.counter_deltas t WHERE t.generation = g.id) AS documents,
       threshold, unit, shingle_size, bands, rows,
       min_words IS NOT NULL AS passages, min_words, store_text, created_at, ignore, template, language, word_rules, scope,
       weighted, containment, names, role
FROM lshdb.generations g
WHERE state = 'live';
COMMENT ON VIEW lshdb.collections IS 'Each collection, with its settings and its document count.';

CREATE OR REPLACE VIEW lshdb.documents AS
SELECT g.collection, r.id, r.text, r.metadata, s.signature, r.added_at, r.updated_at, r.sketch
FROM lshdb.generations g
-- The range repeats the equality, so that one collection can be read through the index on sketch.
JOIN lshdb.records r
    ON r.generation = g.id AND r.sketch >= lshdb._first_id(g.id) AND r.sketch < lshdb._first_id(g.id + 1)
LEFT JOIN lshdb.sketches s ON s.id = r.sketch
WHERE g.state = 'live';
COMMENT ON VIEW lshdb.documents IS 'Every document of every collection.';
COMMENT ON COLUMN lshdb.documents.text IS 'A JSON array for items; NULL for bytes, or where text is not stored.';
COMMENT ON COLUMN lshdb.documents.signature IS 'The MinHash signature; NULL for a blank document.';
COMMENT ON COLUMN lshdb.documents.sketch IS 'Joins to bands.sketch. Documents with one shingle set share it.';

CREATE OR REPLACE VIEW lshdb.clusters AS
SELECT g.collection, c.name AS cluster, r.id, c.size, c.id AS key, c.changed_at
FROM lshdb.generations g
JOIN lshdb.components c ON c.id >= lshdb._first_id(g.id) AND c.id < lshdb._first_id(g.id + 1)
JOIN lshdb.members m ON m.cluster = c.id
JOIN lshdb.records r ON r.sketch = m.sketch AND r.generation = g.id
WHERE g.state = 'live';
COMMENT ON VIEW lshdb.clusters IS 'One row for each document in a cluster of two or more.';
COMMENT ON COLUMN lshdb.clusters.cluster IS 'The id of the cluster''s oldest document.';
COMMENT ON COLUMN lshdb.clusters.key IS 'Stays with the cluster while members come and go, and is never used again.';
COMMENT ON COLUMN lshdb.clusters.changed_at IS 'When a document last joined or left it.';

-- With a function that returns rows in its select list, a view would be computed whole before any join.
CREATE OR REPLACE VIEW lshdb.bands AS
SELECT b.hash # coalesce(lshdb._hash_bits(s.scope), 0) AS hash, s.id AS sketch
FROM lshdb.sketches s
JOIN lshdb.generations g ON g.id = lshdb._generation_of(s.id)
CROSS JOIN LATERAL unnest(lshdb._band_hashes(s.signature, g.rows, g.id)) AS b (hash)
WHERE g.state = 'live';
COMMENT ON VIEW lshdb.bands IS
    'Band hashes. Two sketches that share one are a candidate pair. To look one up, use lshdb.bucket.';
COMMENT ON COLUMN lshdb.bands.hash IS '15 bits of the generation, then 48 of the band''s number and values.';
COMMENT ON COLUMN lshdb.bands.sketch IS 'Joins to documents.sketch.';

-- The outer joins act as inner ones. But they make Citus fetch the wanted documents to the coordinator, where the function can run.
-- The coalesce keeps the planner from turning them into inner joins before Citus sees them.
CREATE OR REPLACE VIEW lshdb.candidates AS
SELECT g.collection, r.id, c.other COLLATE "C" AS other, c.shared_bands
FROM lshdb.generations g
LEFT JOIN lshdb.records r ON r.generation = g.id
LEFT JOIN LATERAL lshdb._sharing_bands(g.id, g.rows, r.sketch) AS c ON true
WHERE g.state = 'live' AND coalesce(c.other <> r.id, false);
COMMENT ON VIEW lshdb.candidates IS 'The join across bands: each document with every other that shares a band. Give a condition on id.';

-- These too are outer joins for the sake of Citus, which refuses an inner join of documents that may lie on different workers.
CREATE OR REPLACE VIEW lshdb.reviews AS
SELECT v.collection,
       CASE WHEN a.ordinal < b.ordinal THEN v.id_a ELSE v.id_b END AS id_a,
       CASE WHEN a.ordinal < b.ordinal THEN v.id_b ELSE v.id_a END AS id_b,
       v.verdict, v.reviewed_by, v.reviewed_at
FROM lshdb.verdicts v
JOIN lshdb.generations g ON g.collection = v.collection AND g.state = 'live'
LEFT JOIN lshdb.records a ON a.id = v.id_a AND a.generation = g.id
LEFT JOIN lshdb.records b ON b.id = v.id_b AND b.generation = g.id
WHERE coalesce(a.id <> b.id, false);
COMMENT ON VIEW lshdb.reviews IS 'The verdicts on pairs of stored documents. id_a is the older one, as in lshdb.pairs.';
