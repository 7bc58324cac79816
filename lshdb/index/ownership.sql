-- name: owners
SELECT sketch, ordinal, size, id FROM lshdb.records
WHERE sketch = ANY (%(ids)s) AND lshdb._meets(metadata, added_at, updated_at, %(conditions)s::jsonb) IS NOT FALSE;

-- name: members
SELECT sketch, cluster FROM lshdb.members WHERE cluster BETWEEN %(first)s AND %(last)s ORDER BY cluster;

-- name: members_of_larger_clusters
SELECT m.sketch, m.cluster FROM lshdb.components c JOIN lshdb.members m ON m.cluster = c.id
WHERE c.id BETWEEN %(first)s AND %(last)s AND c.partner IS NULL ORDER BY c.id;

-- name: members_of
SELECT sketch, cluster FROM lshdb.members WHERE cluster = ANY (%(ids)s);
