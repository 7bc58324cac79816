-- name: documents
SELECT substr(uuid_send(r.digest), 1, 8), r.size, r.ordinal, r.id, r.sketch,
       CASE WHEN starts_with(r.id || '/', (r.metadata ->> 'submission') || '/') THEN r.metadata ->> 'submission' END
FROM lshdb.records r LEFT JOIN lshdb.sketches s ON s.id = r.sketch
WHERE r.sketch = ANY (%(ids)s) AND s.scope IS NOT DISTINCT FROM %(scope)s::bigint
    AND lshdb._meets(r.metadata, r.added_at, r.updated_at, %(conditions)s::jsonb) IS NOT FALSE;

-- name: texts
SELECT id, text FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s;
