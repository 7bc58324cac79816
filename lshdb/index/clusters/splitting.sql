-- name: leave
DELETE FROM lshdb.members WHERE sketch = ANY (%(ids)s);

-- name: cut_from
DELETE FROM lshdb.links WHERE sketch = ANY (%(ids)s) RETURNING sketch, other;

-- name: cut_to
DELETE FROM lshdb.links WHERE other = ANY (%(ids)s) RETURNING other, sketch;

-- name: members
SELECT sketch, cluster FROM lshdb.members WHERE cluster = ANY (%(ids)s);

-- name: links
SELECT l.sketch, l.other FROM lshdb.members m JOIN lshdb.links l ON l.sketch = m.sketch
WHERE m.cluster = ANY (%(ids)s);

-- name: move
UPDATE lshdb.members m SET cluster = moved.cluster
FROM unnest(%(sketches)s, %(clusters)s) AS moved (sketch, cluster)
WHERE m.sketch = moved.sketch;
