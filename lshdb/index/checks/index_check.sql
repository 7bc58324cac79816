-- name: sketches
SELECT id, uuid_send(digest), array_send(signature), array_send(fingerprints) FROM lshdb.sketches WHERE id = ANY (%(ids)s);

-- name: links
SELECT sketch, other FROM lshdb.links WHERE sketch = ANY (%(ids)s);

-- name: components
SELECT count(*) FROM lshdb.components WHERE id BETWEEN %(first)s AND %(last)s;

-- name: hot_buckets
SELECT hash, representative, exceptions FROM lshdb.hot_buckets WHERE generation = %(generation)s AND representative IS NOT NULL;

-- name: last_ordinal
SELECT max(ordinal) FROM lshdb.records WHERE sketch BETWEEN %(first)s AND %(last)s;

-- name: last_sketch
SELECT max(id) FROM lshdb.sketches WHERE id BETWEEN %(first)s AND %(last)s;

-- name: stray_sketches
SELECT count(*) FROM lshdb.sketches s
WHERE id BETWEEN %(first)s AND %(last)s AND NOT EXISTS (SELECT FROM lshdb.records r WHERE r.sketch = s.id);

-- name: repeated_sketches
SELECT count(*) FROM (
    SELECT hash_array_extended(shingles, 0), hash_array_extended(confirm, 0), hash_array_extended(fingerprints, 0), scope,
           hash_array_extended(weights, 0)
    FROM lshdb.sketches WHERE id BETWEEN %(first)s AND %(last)s GROUP BY 1, 2, 3, 4, 5 HAVING count(*) > 1
) AS repeated;

-- name: repeated_ids
SELECT count(*) FROM (
    SELECT id FROM lshdb.records WHERE generation = %(generation)s GROUP BY id HAVING count(*) > 1
) AS repeated;

-- name: misplaced_documents
SELECT count(*) FROM lshdb.records WHERE generation = %(generation)s AND sketch NOT BETWEEN %(first)s AND %(last)s;

-- name: stray_members
SELECT count(*) FROM lshdb.members m
WHERE sketch BETWEEN %(first)s AND %(last)s
    AND (cluster NOT BETWEEN %(first)s AND %(last)s OR NOT EXISTS (SELECT FROM lshdb.sketches s WHERE s.id = m.sketch));

-- name: unclustered_copies
SELECT count(*) FROM (
    SELECT r.sketch FROM lshdb.records r
    WHERE r.sketch > %(first)s AND r.sketch <= %(last)s AND NOT EXISTS (SELECT FROM lshdb.members m WHERE m.sketch = r.sketch)
    GROUP BY r.sketch HAVING count(*) > 1
) AS copies;

-- name: stray_links
SELECT count(*) FROM lshdb.links l
WHERE sketch BETWEEN %(first)s AND %(last)s AND NOT EXISTS (SELECT FROM lshdb.members m WHERE m.sketch = l.sketch);

-- name: wrong_ordinals
SELECT (
    SELECT count(*) FROM lshdb.members m JOIN lshdb.records r ON r.sketch = m.sketch
    WHERE m.sketch BETWEEN %(first)s AND %(last)s AND r.ordinal < m.ordinal
) + (
    SELECT count(*) FROM lshdb.members m JOIN lshdb.components c ON c.id = m.cluster
    WHERE m.sketch BETWEEN %(first)s AND %(last)s AND m.ordinal < c.lowest
);
