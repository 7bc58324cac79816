-- name: membership
SELECT sketch, cluster FROM lshdb.members WHERE sketch = ANY (%(ids)s);

-- name: components
SELECT id, size, oldest, name FROM lshdb.components WHERE id = ANY (%(ids)s);

-- name: sole_documents
SELECT sketch, ordinal, id FROM lshdb.records WHERE sketch = ANY (%(ids)s);

-- name: count
-- The padded ordinal lets one aggregate, which Citus can push down, find the oldest document's id.
SELECT m.cluster, count(*), min(lpad(r.ordinal::text, %(digits)s::integer, '0') || r.id)
FROM lshdb.members m JOIN lshdb.records r ON r.sketch = m.sketch
WHERE m.cluster = ANY (%(ids)s)
GROUP BY m.cluster;

-- name: absorb
UPDATE lshdb.members m SET cluster = moved.winner
FROM unnest(%(losers)s, %(winners)s) AS moved (loser, winner)
WHERE m.cluster = moved.loser;

-- name: delete_components
DELETE FROM lshdb.components WHERE id = ANY (%(ids)s);

-- name: dissolve
DELETE FROM lshdb.members WHERE cluster = ANY (%(ids)s);

-- name: listing
SELECT c.name, r.id, c.size
FROM lshdb.components c JOIN lshdb.members m ON m.cluster = c.id JOIN lshdb.records r ON r.sketch = m.sketch
WHERE c.id BETWEEN %(first)s AND %(last)s
ORDER BY c.size DESC, c.oldest, r.ordinal;
