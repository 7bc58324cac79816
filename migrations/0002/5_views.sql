-- The views that are new or have changed.

CREATE OR REPLACE VIEW lshdb.collections AS
SELECT collection AS name,
       documents + (SELECT coalesce(sum(t.documents), 0)::bigint FROM lshdb.tallies t WHERE t.generation = g.id) AS documents,
       threshold, unit, shingle_size, bands, rows,
       min_words IS NOT NULL AS passages, min_words, store_text, created_at, ignore, template, language, word_rules, scope,
       weighted, containment
FROM lshdb.generations g
WHERE state = 'live';

CREATE VIEW lshdb.bands AS
SELECT unnest(lshdb.band_hashes(s.signature, g.rows, g.id)) # coalesce(s.scope & 281474976710655, 0) AS hash, s.id AS sketch
FROM lshdb.generations g
JOIN lshdb.sketches s ON s.id >= g.id::bigint << 40 AND s.id < (g.id + 1)::bigint << 40
WHERE g.state = 'live';
COMMENT ON VIEW lshdb.bands IS
    'Band hashes. Two sketches that share one are a candidate pair. To look one up, use lshdb.bucket.';
COMMENT ON COLUMN lshdb.bands.hash IS '15 bits of the generation, then 48 of the band''s number and values.';
COMMENT ON COLUMN lshdb.bands.sketch IS 'Joins to documents.sketch.';
