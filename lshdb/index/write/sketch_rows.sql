-- name: find
SELECT uuid_send(digest), id FROM lshdb.sketches WHERE digest = ANY (%(digests)s) AND id >> 40 = %(generation)s;

-- name: fingerprint_bytes
SELECT id, coalesce(pg_column_size(fingerprints), 0) FROM lshdb.sketches WHERE id = ANY (%(ids)s);

-- name: delete_unused
-- Citus allows only immutable functions in RETURNING.
WITH gone AS (
    DELETE FROM lshdb.sketches s
    WHERE id = ANY (%(ids)s) AND NOT EXISTS (SELECT FROM lshdb.records r WHERE r.sketch = s.id)
    RETURNING id, signature, fingerprints
)
SELECT id, array_send(signature), array_send(fingerprints) FROM gone;

-- name: delete_bands
DELETE FROM lshdb.bands b USING unnest(%(hashes)s, %(sketches)s) AS gone (hash, sketch)
WHERE b.hash = gone.hash AND b.sketch = gone.sketch;

-- name: delete_fingerprints
DELETE FROM lshdb.fingerprints f USING unnest(%(hashes)s, %(sketches)s) AS gone (hash, sketch)
WHERE f.hash = gone.hash AND f.sketch = gone.sketch;
