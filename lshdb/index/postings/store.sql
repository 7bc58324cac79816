-- name: find
SELECT array_send(array_agg(hash)), array_send(array_agg(sketch))
FROM unnest(%(firsts)s, %(lasts)s) WITH ORDINALITY AS asked (first, last, place),
     lshdb._look_up(%(generation)s, %(kind)s, (%(hashes)s)[(%(offsets)s)[place] + 1 : (%(offsets)s)[place + 1]], first, last, %(most)s);

-- name: sizes
SELECT count(*) FROM lshdb._look_up(%(generation)s, 0, %(hashes)s, %(first)s, %(last)s, NULL)
GROUP BY hash ORDER BY 1 DESC LIMIT %(most)s;

-- name: hottest
SELECT hottest FROM lshdb.runs WHERE generation = %(generation)s AND state = 'live';

-- name: take_pending
WITH taken AS (
    DELETE FROM lshdb.pending_postings WHERE key BETWEEN %(low)s AND %(high)s AND place BETWEEN %(first)s AND %(last)s RETURNING key, sketch
)
SELECT array_send(array_agg(key)), array_send(array_agg(sketch)) FROM taken WHERE sketch IS NOT NULL;

-- name: removed
SELECT array_send(array_agg(sketch)) FROM lshdb.removed WHERE sketch BETWEEN %(first)s AND %(last)s;

-- name: count_pending
SELECT count(sketch) FROM lshdb.pending_postings WHERE key BETWEEN %(low)s AND %(high)s AND place BETWEEN %(first)s AND %(last)s;

-- name: hottest_pending
SELECT key FROM lshdb.pending_postings WHERE key BETWEEN %(low)s AND %(high)s AND place BETWEEN %(first)s AND %(last)s
GROUP BY key ORDER BY count(sketch) DESC LIMIT %(most)s;

-- name: holders
SELECT (%(shingles)s)[place], base, width,
       CASE WHEN sum(cardinality(entries)) OVER (PARTITION BY place) <= %(most)s THEN array_send(entries) END
FROM lshdb._packed_postings(%(generation)s, ARRAY(SELECT lshdb._shingle_key(unnest(%(shingles)s), %(scope)s)), 65536);

-- name: fingerprints
SELECT place, base, width, array_send(entries) FROM lshdb._packed_postings(%(generation)s, %(keys)s, 1);

-- name: removed_among
SELECT sketch FROM lshdb.removed
WHERE sketch = ANY (%(ids)s) AND (SELECT min(sketch) FROM lshdb.removed WHERE sketch BETWEEN %(first)s AND %(last)s) IS NOT NULL;

-- name: pending
SELECT array_send(array_agg(key)), array_send(array_agg(sketch)) FROM lshdb.pending_postings
WHERE key BETWEEN %(low)s AND %(high)s AND place BETWEEN %(first)s AND %(last)s AND sketch IS NOT NULL;

-- name: stored_among
SELECT array_send(array_agg(id)) FROM lshdb.sketches WHERE id = ANY (%(ids)s);
