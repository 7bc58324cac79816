-- name: stored
-- Whether this mark begins a stored id. A semicolon is the character after the colon.
SELECT true FROM lshdb.records WHERE id > %(mark)s || ':' AND id < %(mark)s || ';' AND generation = %(generation)s LIMIT 1;

-- name: oldest
SELECT s.id, d.id
FROM lshdb.sketches s, LATERAL (
    SELECT r.id FROM lshdb.records r
    WHERE r.sketch = s.id AND NOT (regexp_replace(r.id, ':[0-9]+$', '') = ANY (%(own)s))
    ORDER BY r.ordinal LIMIT 1
) AS d
WHERE s.id = ANY (%(ids)s);
