-- name: oldest
SELECT s.id, d.id
FROM lshdb.sketches s, LATERAL (
    SELECT r.id FROM lshdb.records r
    WHERE r.sketch = s.id AND NOT (r.id = ANY (%(replaced)s))
    ORDER BY r.ordinal LIMIT 1
) AS d
WHERE s.id = ANY (%(ids)s);
