-- name: membership
SELECT sketch, cluster FROM lshdb.members WHERE sketch = ANY (%(ids)s);

-- name: components
SELECT id, size, oldest, name FROM lshdb.components WHERE id = ANY (%(ids)s);

-- name: count
SELECT id, size, oldest, name FROM lshdb._count_clusters(%(ids)s);

-- name: all_but_the_oldest
SELECT name, id, size FROM (
    -- With the numbers first, the sort reads them at fixed places.
    SELECT c.size, c.oldest, r.ordinal, c.name, r.id
    FROM lshdb.members m JOIN lshdb.components c ON c.id = m.cluster JOIN lshdb.records r ON r.sketch = m.sketch
    WHERE m.sketch BETWEEN %(first)s AND %(last)s AND r.sketch BETWEEN %(first)s AND %(last)s AND c.id BETWEEN %(first)s AND %(last)s
        AND c.partner IS NULL AND r.ordinal <> c.oldest
    UNION ALL
    SELECT size, oldest, oldest, name, partner FROM lshdb.components WHERE id BETWEEN %(first)s AND %(last)s AND partner IS NOT NULL
    ORDER BY 1 DESC, 2, 3
) AS listed
ORDER BY size DESC, oldest, ordinal;

-- name: join
SELECT lshdb._join_clusters(%(labels)s, %(roots)s, %(sizes)s, %(ordinals)s, %(names)s, %(similarities)s, %(sketches)s, %(others)s);

-- name: lower_ordinals
SELECT lshdb._lower_ordinals(%(sketches)s, %(ordinals)s);
