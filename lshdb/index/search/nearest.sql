-- name: oldest
SELECT sketch, min(ordinal) FROM lshdb.records
WHERE sketch BETWEEN %(first)s AND %(last)s AND lshdb._meets(metadata, added_at, updated_at, %(conditions)s::jsonb) IS NOT FALSE
GROUP BY sketch ORDER BY sketch;

-- name: first
SELECT unnest(lshdb._first_sketches(%(generation)s, %(scope)s, %(most)s, %(conditions)s::jsonb));
