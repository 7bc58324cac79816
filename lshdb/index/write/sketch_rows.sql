-- name: fingerprint_bytes
SELECT id, coalesce(pg_column_size(fingerprints), 0) FROM lshdb.sketches WHERE id = ANY (%(ids)s);

-- name: delete_unused
-- Citus allows only immutable functions in RETURNING.
WITH gone AS (
    DELETE FROM lshdb.sketches s
    WHERE id = ANY (%(ids)s) AND NOT EXISTS (SELECT FROM lshdb.records r WHERE r.sketch = s.id)
    RETURNING id, signature, digest, CASE WHEN id >= %(first_loose)s THEN fingerprints END AS fingerprints
)
SELECT id, array_send(signature), uuid_send(digest), array_send(fingerprints) FROM gone;
