-- name: find
SELECT array_send(array_agg(hash)), array_send(array_agg(sketch))
FROM lshdb.look_up(%(generation)s, %(kind)s, %(hashes)s, %(first)s, %(last)s, %(most)s);

-- name: sizes
SELECT count(*) FROM lshdb.look_up(%(generation)s, 0, %(hashes)s, %(first)s, %(last)s, NULL)
GROUP BY hash ORDER BY 1 DESC LIMIT %(most)s;

-- name: hottest
SELECT hottest FROM lshdb.runs WHERE generation = %(generation)s AND state = 'live';

-- name: all_loose
SELECT array_send(array_agg(hash)), array_send(array_agg(sketch)) FROM (
    SELECT * FROM lshdb.loose_postings WHERE hash BETWEEN %(low)s AND %(high)s
    UNION ALL SELECT * FROM lshdb.loose_postings WHERE hash BETWEEN ~%(high)s::bigint AND ~%(low)s::bigint
) AS loose
WHERE sketch BETWEEN %(first)s AND %(last)s;

-- name: take_loose
WITH bands AS (
    DELETE FROM lshdb.loose_postings WHERE hash BETWEEN %(low)s AND %(high)s AND sketch BETWEEN %(first)s AND %(last)s
    RETURNING *
), fingerprints AS (
    DELETE FROM lshdb.loose_postings
    WHERE hash BETWEEN ~%(high)s::bigint AND ~%(low)s::bigint AND sketch BETWEEN %(first)s AND %(last)s
    RETURNING *
)
SELECT array_send(array_agg(hash)), array_send(array_agg(sketch)) FROM (TABLE bands UNION ALL TABLE fingerprints) AS loose;

-- name: delete_loose
DELETE FROM lshdb.loose_postings l USING unnest(%(hashes)s, %(sketches)s) AS gone (hash, sketch)
WHERE l.hash = gone.hash AND l.sketch = gone.sketch;

-- name: removed
SELECT array_send(array_agg(sketch)) FROM lshdb.removed WHERE sketch BETWEEN %(first)s AND %(last)s;
