-- name: clusters
SELECT DISTINCT m.cluster FROM lshdb.members m JOIN lshdb.records r ON r.sketch = m.sketch
WHERE m.sketch BETWEEN %(first)s AND %(last)s AND r.sketch BETWEEN %(first)s AND %(last)s AND r.updated_at >= %(since)s;

-- name: among
SELECT id FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s AND updated_at >= %(since)s;
