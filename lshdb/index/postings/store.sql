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

-- name: pending_range
SELECT lshdb._first_id(id) + flushed_serial, lshdb._first_id(id) + next_serial - 1, pending FROM lshdb.generations WHERE id = %(id)s;

-- name: oldest_pending
SELECT id, %(hashes)s::bigint + coalesce(cardinality(fingerprints), 0) + CASE WHEN %(containment)s THEN cardinality(shingles) ELSE 0 END
FROM lshdb.sketches WHERE id BETWEEN %(first)s AND %(last)s ORDER BY id LIMIT %(most)s;

-- name: postings_of
SELECT array_send(keys), array_send(sketches) FROM lshdb._pending_postings_of(%(generation)s, %(ids)s);

-- name: take_step
WITH taken AS (
    DELETE FROM lshdb.pending_postings l
    USING (SELECT *, unnest(ARRAY[%(first)s, sketch]) AS place FROM unnest(%(keys)s, %(sketches)s) AS s (key, sketch)) AS own
    WHERE l.key = own.key AND l.place = own.place AND l.sketch = own.sketch
    RETURNING l.key, l.sketch
)
SELECT array_send(array_agg(key)), array_send(array_agg(sketch)) FROM taken;

-- name: pending_pages
SELECT lshdb._pending_pages();

-- name: delete_spent_locks
SELECT lshdb._delete_spent_locks(%(page)s, %(pages)s);
