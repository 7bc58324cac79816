-- name: membership
SELECT sketch, cluster FROM lshdb.members WHERE sketch = ANY (%(ids)s);

-- name: components
SELECT id, size, oldest, name FROM lshdb.components WHERE id = ANY (%(ids)s);

-- name: count
SELECT * FROM lshdb.count_clusters(%(ids)s);

-- name: listing
SELECT c.name, r.id, c.size
FROM lshdb.components c JOIN lshdb.members m ON m.cluster = c.id JOIN lshdb.records r ON r.sketch = m.sketch
WHERE c.id BETWEEN %(first)s AND %(last)s
ORDER BY c.size DESC, c.oldest, r.ordinal;

-- name: join
SELECT lshdb.join_clusters(%(keys)s, %(groups)s, %(sizes)s, %(ordinals)s, %(names)s, %(sketches)s, %(others)s);
