-- name: oldest
SELECT s.id, d.id, d.ordinal
FROM lshdb.sketches s, LATERAL (
    SELECT r.id, r.ordinal FROM lshdb.records r
    WHERE r.sketch = s.id AND NOT (r.id = ANY (%(left_out)s))
        AND lshdb._meets(r.metadata, r.added_at, r.updated_at, %(conditions)s::jsonb) IS NOT FALSE
    ORDER BY r.ordinal LIMIT 1
) AS d
WHERE s.id = ANY (%(ids)s);

-- name: will_pass
WITH stored AS MATERIALIZED (SELECT id, added_at FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s),
judged AS (
    SELECT id COLLATE "C", metadata, place, NULL AS added_at FROM unnest(%(ids)s, %(metadata)s) WITH ORDINALITY AS given (id, metadata, place)
    UNION ALL SELECT id, NULL, NULL, added_at FROM stored
)
SELECT lshdb._meets(max(metadata)::jsonb, coalesce(max(added_at), now()), now(), %(conditions)s::jsonb)
FROM judged GROUP BY id ORDER BY max(place);

-- name: passing
SELECT id FROM lshdb.records
WHERE id = ANY (%(ids)s) AND generation = %(generation)s
    AND lshdb._meets(metadata, added_at, updated_at, %(conditions)s::jsonb) IS NOT FALSE;
