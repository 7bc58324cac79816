-- name: matches
SELECT id, similarity, metadata::text FROM lshdb._matches($1, $2, $3, $4, $6, $7, $8, $9, '{}', $5, $10, $11);

-- name: matches_of
SELECT id, similarity, metadata::text FROM lshdb._matches_of($1, $2, $3, $4, $5, $6, $7, $8);

-- name: documents
SELECT s.id, d.ordinal, d.id, d.metadata::text
FROM lshdb.sketches s, LATERAL (
    SELECT r.ordinal, r.id, r.metadata FROM lshdb.records r
    WHERE r.sketch = s.id AND lshdb._meets(r.metadata, r.added_at, r.updated_at, %(conditions)s::jsonb) IS NOT FALSE
    ORDER BY r.ordinal LIMIT %(most)s::bigint
) AS d
WHERE s.id = ANY (%(ids)s);
